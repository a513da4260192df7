#include "text/chat.h"

#include "text/chat_input.h"
#include "text/jinja/jinja.h"

struct gk_chat {
    gk_arena arena;
    gk_buf source;
    const gk_j_node *tree;
    gk_chat_style style;
    bool lists_tools;
};

typedef struct {
    const gk_chat *chat;
    const gk_chat_request *request;
    gk_prompt *prompt;
    json_t *parsed;
} rendering;

static void render_prompt(gk_j_run *run, void *context) {
    const rendering *job = context;
    gk_j_buf out = {0};
    gk_j_render(run, job->chat->tree, gk_chat_variables(run, &job->chat->style, job->request, job->parsed), &out);
    gk_buf_str(&job->prompt->text, gk_j_bytes(gk_j_view(&out)));
    for (const char *end = out.marks + out.size, *at = out.marks; out.size && (at = memchr(at, 1, end - at));) {
        const char *stop = memchr(at, 0, end - at);
        stop = stop ? stop : end;
        GK_PUSH(&job->prompt->literal, (gk_span){at - out.marks, stop - out.marks});
        at = stop;
    }
}

static bool render(const gk_chat *chat, const gk_chat_request *request, size_t steps, gk_prompt *prompt,
                   gk_error *err) {
    gk_j_run run = {.err = err, .steps = J_MAX_STEPS - steps, .now = request->now ? request->now : time(NULL)};
    rendering job = {chat, request, prompt, json_array()};
    gk_prompt_free(prompt);
    bool rendered = gk_j_try(&run, render_prompt, &job);
    json_decref(job.parsed);
    gk_arena_free(&run.arena);
    return rendered;
}

bool gk_chat_render(const gk_chat *chat, const gk_chat_request *request, gk_prompt *prompt, gk_error *err) {
    if (!render(chat, request, J_MAX_STEPS, prompt, err))
        return false;
    /* Some templates have no switch, and always open the reasoning. */
    if (request->reasoning == GK_REASONING_OFF && gk_dialect_is_thinking(&chat->style.dialect, prompt))
        gk_buf_text(&prompt->text, chat->style.dialect.end_think);
    return true;
}

void gk_prompt_free(gk_prompt *prompt) {
    gk_buf_free(&prompt->text);
    free(prompt->literal.items);
    *prompt = (gk_prompt){0};
}

/* What a template wants is learnt by trying this chat on it. */
static const char PROBE[] =
    "{\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"probe_function\", \"description\": \"A probe\","
    "  \"parameters\": {\"type\": \"object\", \"required\": [\"key\"],"
    "                   \"properties\": {\"key\": {\"type\": \"string\", \"description\": \"A key\"}}}}}],"
    " \"question\": [{\"role\": \"user\", \"content\": \"probe_question\"}],"
    " \"call\": [{\"role\": \"user\", \"content\": \"probe_question\"},"
    "            {\"role\": \"assistant\", \"tool_calls\": [{\"id\": \"functions.probe_function:0\", \"function\":"
    "              {\"name\": \"probe_function\", \"arguments\": {\"key\": \"probe_value\"}}}]}]}";

/* Whether the chat renders with `wanted` in it, and not inside the picture of a Python dict. */
static bool shows(const gk_chat *chat, const json_t *messages, const json_t *tools, const char *wanted,
                  gk_prompt *prompt) {
    enum { PROBE_STEPS = 1000 * 1000 };
    gk_error ignored;
    gk_chat_request request = {.messages = messages, .tools = tools};
    return render(chat, &request, PROBE_STEPS, prompt, &ignored) && gk_str_has(gk_buf_view(&prompt->text), wanted) &&
           !gk_str_has(gk_buf_view(&prompt->text), "': 'probe_value'");
}

static size_t last_place(gk_str text, const char *part) {
    for (size_t at = text.size; at-- > 0;)
        if (gk_str_starts((gk_str){text.data + at, text.size - at}, part))
            return at;
    return SIZE_MAX;
}

static void learn_calls(gk_chat *chat, const json_t *probe, gk_prompt *sample) {
    const json_t *tools = json_object_get(probe, "tools");
    gk_chat_style *style = &chat->style;
    unsigned usual = style->forms;
    bool shown = false;
    for (unsigned form = 0; !shown && form < GK_CHAT_CALL_FORMS; form++) {
        style->forms = usual | form;
        shown = shows(chat, json_object_get(probe, "call"), tools, "probe_value", sample);
    }
    gk_str text = gk_buf_view(&sample->text);
    size_t name_at = shown ? last_place(text, "probe_function") : SIZE_MAX;
    style->dialect = gk_dialect_detect(gk_buf_view(&chat->source), text, name_at, tools);
    if (!shown)
        style->forms = usual | (style->dialect.syntax && chat->lists_tools ? GK_CHAT_INLINE_CALLS : 0);
}

static void learn_style(gk_chat *chat) {
    json_t *probe = json_loads(PROBE, 0, NULL);
    const json_t *question = json_object_get(probe, "question"), *tools = json_object_get(probe, "tools");
    gk_str source = gk_buf_view(&chat->source);
    gk_prompt sample = {0};
    if (!shows(chat, question, NULL, "probe_question", &sample)) {
        chat->style.forms = GK_CHAT_CONTENT_PARTS;
        chat->style.forms = shows(chat, question, NULL, "probe_question", &sample) ? GK_CHAT_CONTENT_PARTS : 0;
    }
    if (!gk_str_has(source, "'developer'") && !gk_str_has(source, "\"developer\""))
        chat->style.forms |= GK_CHAT_NO_DEVELOPER;
    if (gk_str_has(source, ".thinking") && !gk_str_has(source, "reasoning_content"))
        chat->style.forms |= GK_CHAT_THINKING_KEY;
    chat->lists_tools = shows(chat, question, tools, "probe_function", &sample);
    learn_calls(chat, probe, &sample);
    gk_prompt_free(&sample);
    json_decref(probe);
}

static void parse_source(gk_j_run *run, void *context) {
    gk_chat *chat = context;
    chat->tree = gk_j_parse(run, gk_buf_view(&chat->source));
}

gk_chat *gk_chat_compile(gk_str source, gk_str bos, gk_str eos, gk_error *err) {
    static const char advice[] = "pass --raw, and write the prompt in the form that the model expects";
    if (gk_str_trim(source).size == 0) {
        gk_error_set(err, GK_UNSUPPORTED, advice, "the model has no chat template");
        return NULL;
    }
    gk_chat *chat = GK_NEW(gk_chat, 1);
    gk_buf_utf8(&chat->source, source);
    gk_j_run run = {.err = err};
    bool parsed = gk_j_try(&run, parse_source, chat);
    chat->arena = run.arena;
    if (!parsed) {
        err->next = advice;
        gk_chat_free(chat);
        return NULL;
    }
    chat->style.bos = (gk_str){gk_arena_text(&chat->arena, bos.data, bos.size), bos.size};
    chat->style.eos = (gk_str){gk_arena_text(&chat->arena, eos.data, eos.size), eos.size};
    learn_style(chat);
    return chat;
}

void gk_chat_free(gk_chat *chat) {
    if (!chat)
        return;
    gk_arena_free(&chat->arena);
    gk_buf_free(&chat->source);
    free(chat);
}

bool gk_chat_takes_tools(const gk_chat *chat) {
    return chat->lists_tools && chat->style.dialect.syntax;
}

const gk_dialect *gk_chat_dialect(const gk_chat *chat) {
    return &chat->style.dialect;
}
