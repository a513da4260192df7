#include "jobs.h"
#include "signals.h"
#include "turn.h"

#include <histedit.h>
#include <locale.h>

enum { HISTORY_LINES = 1000 };

typedef struct {
    EditLine *editor;
    History *history;
    bool continuing;
} keyboard;

static char *prompt_of(EditLine *editor) {
    keyboard *k;
    el_get(editor, EL_CLIENTDATA, &k);
    return k->continuing ? ". " : "> ";
}

static void open_keyboard(keyboard *k) {
    setlocale(LC_CTYPE, "");
    *k = (keyboard){el_init(PROGRAM, stdin, stderr, stderr), history_init(), false};
    history(k->history, &(HistEvent){0}, H_SETSIZE, HISTORY_LINES);
    el_set(k->editor, EL_CLIENTDATA, k);
    el_set(k->editor, EL_PROMPT, prompt_of);
    el_set(k->editor, EL_EDITOR, "emacs");
    el_set(k->editor, EL_SIGNAL, 1);
    el_set(k->editor, EL_HIST, history, k->history);
    el_source(k->editor, NULL);
}

/* A line that ends in a backslash goes on. False at the end of input. */
static bool read_message(keyboard *k, gk_buf *message) {
    message->size = 0;
    for (k->continuing = false;; k->continuing = true) {
        int size;
        const char *line = el_gets(k->editor, &size);
        if (!line || should_stop())
            return false;
        gk_str text = {line, strcspn(line, "\r\n")};
        bool goes_on = gk_str_ends(text, "\\");
        gk_buf_add(message, text.data, text.size - goes_on);
        if (!goes_on)
            break;
        gk_buf_text(message, "\n");
    }
    if (gk_str_trim(gk_buf_view(message)).size)
        history(k->history, &(HistEvent){0}, H_ENTER, message->data);
    return true;
}

/* An interrupted reply is kept as far as it got. After a failure, the question is taken back. */
static bool answer_message(conversation *c, gk_str text, gk_error *err) {
    json_array_append_new(c->messages, gk_chat_message("user", text));
    survive_interrupt(true);
    bool ok = encode_messages(c, c->messages, &c->prompt, err) && (reply(c, 0, err) || err->code == GK_CANCELLED);
    survive_interrupt(false);
    if (ok)
        json_array_append_new(c->messages, gk_chat_message("assistant", gk_buf_view(&c->content)));
    else
        json_array_remove(c->messages, json_array_size(c->messages) - 1);
    return ok;
}

static bool converse(conversation *c, keyboard *k, gk_error *err) {
    size_t opening = json_array_size(c->messages);
    gk_buf message = {0};
    bool ok = true;
    while (ok && read_message(k, &message)) {
        gk_str text = gk_str_trim(gk_buf_view(&message));
        if (gk_str_is(text, "/exit") || gk_str_is(text, "/bye"))
            break;
        if (gk_str_is(text, "/clear")) {
            while (json_array_size(c->messages) > opening)
                json_array_remove(c->messages, opening);
        } else if (text.size && !answer_message(c, gk_buf_view(&message), err)) {
            /* Once there is a conversation to lose, a failure does not end it. */
            ok = json_array_size(c->messages) > opening;
            if (ok)
                gk_report(PROGRAM, err);
        }
        fputc('\n', stderr);
    }
    gk_buf_free(&message);
    return ok;
}

bool run_chat(run_state *run, const user_input *input, gk_error *err) {
    if (!run->runnable->chats[0]) {
        *err = run->runnable->chat_errors[0];
        return false;
    }
    conversation c;
    bool ok = open_conversation(&c, run, input, err) && start_engine(run, 0, err);
    if (ok) {
        keyboard k;
        open_keyboard(&k);
        notice(run, "Ctrl-C stops a reply, /clear starts anew, Ctrl-D leaves");
        ok = converse(&c, &k, err);
        el_end(k.editor);
        history_end(k.history);
    }
    close_conversation(&c);
    return ok;
}
