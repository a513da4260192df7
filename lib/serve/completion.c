#include "serve/completion.h"

#include "base/os.h"
#include "serve/answer.h"
#include "serve/order.h"
#include "serve/threads.h"
#include "serve/tools.h"

static const double KEEP_ALIVE_SECONDS = 1;

typedef struct {
    gk_output unsent;
    gk_buf call_text; /* what a call's grammar has let through */
    size_t characters;
    bool running, opened;
    const char *finish;
} choice;

struct gk_completion {
    gk_manager *manager;
    json_t *body;
    gk_ask ask;
    gk_lease lease;
    gk_mailbox mailbox;
    gk_order order;
    gk_answer answer;
    choice *choices; /* NULL until the jobs have been submitted */
    size_t running, reused, generated;
    gk_refusal refusal;
    bool over; /* the last event has been written */
};

gk_completion *gk_completion_open(gk_manager *manager, json_t *body, bool chat, gk_client client) {
    gk_completion *c = GK_NEW(gk_completion, 1);
    c->manager = manager;
    c->body = json_incref(body);
    c->mailbox.ask = &c->ask;
    c->mailbox.client = client;
    pthread_mutex_init(&c->mailbox.lock, NULL);
    pthread_cond_init(&c->mailbox.changed, NULL);
    if (gk_ask_read(&c->ask, body, chat, &c->refusal) && gk_lease_take(manager, c->ask.model, &c->lease, &c->refusal))
        c->answer = (gk_answer){&c->ask, NULL, gk_fresh_id(chat ? "chatcmpl-" : "cmpl-"), c->lease.name, time(NULL)};
    return c;
}

static void submit(gk_completion *c) {
    const gk_instance *instance = c->lease.instance;
    if (!gk_order_prepare(&c->order, instance, &c->mailbox, &c->refusal))
        return;
    if (!gk_scheduler_submit(instance->scheduler, c->order.jobs, c->order.job_count, false)) {
        gk_refuse(&c->refusal, 429, "queue_full", "send it again later", "too many requests are waiting for %s",
                  c->lease.name);
        return;
    }
    c->answer.tokenizer = instance->runnable->tokenizer;
    c->running = c->order.job_count;
    c->choices = GK_NEW(choice, c->running);
    for (size_t i = 0; i < c->running; i++)
        c->choices[i].running = true;
}

static void settle_calls(const gk_completion *c, gk_job *job, choice *ch) {
    json_t *forced = ch->call_text.size ? gk_call_parse(gk_buf_view(&ch->call_text)) : NULL;
    if (forced)
        json_array_append_new(job->calls, forced);
    while (!c->ask.parallel_calls && json_array_size(job->calls) > 1)
        json_array_remove(job->calls, json_array_size(job->calls) - 1);
    for (size_t i = 0; i < json_array_size(job->calls); i++) {
        json_t *call = json_array_get(job->calls, i);
        if (json_string_length(json_object_get(call, "id")))
            continue;
        char *id = gk_fresh_id("call_");
        json_object_set_new(call, "id", json_string(id));
        free(id);
    }
}

static void conclude(gk_completion *c, size_t index) {
    gk_job *job = &c->order.jobs[index];
    choice *ch = &c->choices[index];
    c->generated += job->generated;
    if (job->refusal.status && !c->refusal.status)
        c->refusal = job->refusal;
    if (!c->refusal.status && gk_order_retry(&c->order, job)) {
        gk_scheduler_submit(c->lease.instance->scheduler, job, 1, true);
        return;
    }
    c->reused += index % c->ask.copies == 0 ? job->reused : 0;
    settle_calls(c, job, ch);
    ch->finish = job->ending == GK_ENDED_BY_LENGTH ? "length" : json_array_size(job->calls) ? "tool_calls" : "stop";
    ch->running = false;
    c->running--;
}

static void take_output(gk_completion *c, size_t index) {
    gk_job *job = &c->order.jobs[index];
    choice *ch = &c->choices[index];
    pthread_mutex_lock(&c->mailbox.lock);
    gk_output news = job->output;
    job->output = (gk_output){0};
    pthread_mutex_unlock(&c->mailbox.lock);
    gk_buf_str(&ch->unsent.reasoning, gk_buf_view(&news.reasoning));
    if (job->options.grammar && job->options.grammar == c->order.call_grammar) {
        gk_buf_str(&ch->call_text, gk_buf_view(&news.content));
    } else if (gk_order_shows_content(&c->order, job)) {
        gk_buf_str(&ch->unsent.content, gk_buf_view(&news.content));
        for (size_t i = 0; i < news.scores.count; i++)
            GK_PUSH(&ch->unsent.scores, news.scores.items[i]);
    }
    if (news.ended)
        conclude(c, index);
    gk_output_free(&news);
}

/* Waits a moment for the scheduler, and takes what it has made. */
static void collect(gk_completion *c) {
    pthread_mutex_lock(&c->mailbox.lock);
    if (!c->mailbox.news)
        gk_wait_briefly(&c->mailbox.changed, &c->mailbox.lock);
    c->mailbox.news = false;
    pthread_mutex_unlock(&c->mailbox.lock);
    for (size_t i = 0; i < c->order.job_count; i++)
        if (c->choices[i].running)
            take_output(c, i);
}

static bool is_done(const gk_completion *c) {
    return c->refusal.status || (c->choices && !c->running);
}

static void advance(gk_completion *c) {
    if (gk_mailbox_is_abandoned(&c->mailbox))
        gk_refuse_abandoned(&c->refusal);
    else if (!c->lease.instance)
        gk_lease_wait(c->manager, &c->lease, &c->refusal);
    else if (!c->choices)
        submit(c);
    else
        collect(c);
}

static json_t *usage(const gk_completion *c) {
    size_t prompt = 0;
    for (size_t i = 0; i < c->order.prompt_count; i++)
        prompt += c->order.prompts[i].tokens.count;
    return gk_usage_json(prompt, GK_MIN(c->reused, prompt), c->generated);
}

/* What has not been sent of a choice. */
static gk_choice_part unsent_part(gk_completion *c, size_t index) {
    choice *ch = &c->choices[index];
    return (gk_choice_part){.index = index,
                            .content = gk_buf_view(&ch->unsent.content),
                            .reasoning = gk_buf_view(&ch->unsent.reasoning),
                            .calls = ch->finish ? c->order.jobs[index].calls : NULL,
                            .scores = ch->unsent.scores.items,
                            .score_count = ch->unsent.scores.count,
                            .characters = &ch->characters};
}

static void write_whole(gk_completion *c, gk_buf *out) {
    json_t *choices = json_array();
    for (size_t i = 0; i < c->order.job_count; i++) {
        gk_choice_part part = unsent_part(c, i);
        part.first = true;
        part.finish = c->choices[i].finish;
        json_array_append_new(choices, gk_choice_json(&c->answer, &part));
    }
    gk_buf_json(out, gk_answer_json(&c->answer, choices, usage(c)));
}

static void write_event(gk_buf *out, json_t *event) {
    gk_buf_text(out, "data: ");
    gk_buf_json(out, event);
    gk_buf_text(out, "\n\n");
}

static void write_chunk(gk_completion *c, gk_buf *out, const gk_choice_part *part) {
    write_event(out, gk_answer_json(&c->answer, json_pack("[o]", gk_choice_json(&c->answer, part)), NULL));
}

/* Some clients read only one kind of thing from a chunk, so the role, reasoning and the ending each have their own. */
static void write_news(gk_completion *c, size_t index, gk_buf *out) {
    choice *ch = &c->choices[index];
    gk_choice_part part = unsent_part(c, index);
    if (!part.content.size && !part.reasoning.size && !ch->finish)
        return;
    if (c->ask.chat && !ch->opened)
        write_chunk(c, out, &(gk_choice_part){.index = index, .first = true});
    if (part.reasoning.size && (part.content.size || json_array_size(part.calls))) {
        write_chunk(c, out, &(gk_choice_part){.index = index, .reasoning = part.reasoning});
        part.reasoning.size = 0;
    }
    if (part.content.size || part.reasoning.size || part.score_count || json_array_size(part.calls))
        write_chunk(c, out, &part);
    if (ch->finish)
        write_chunk(c, out, &(gk_choice_part){.index = index, .finish = ch->finish});
    gk_output_free(&ch->unsent);
    ch->opened = true;
    ch->finish = NULL;
}

/* Until there is news, the end, or a silence long enough to worry a client. It leaves a refusal to the caller. */
static void await_events(gk_completion *c, gk_buf *out) {
    for (double deadline = gk_now() + KEEP_ALIVE_SECONDS; !out->size && !is_done(c);) {
        advance(c);
        for (size_t i = 0; c->choices && !c->refusal.status && i < c->order.job_count; i++)
            write_news(c, i, out);
        if (!out->size && !c->refusal.status && gk_now() >= deadline)
            gk_buf_text(out, ": keep-alive\n\n");
    }
    if (!is_done(c) || c->refusal.status)
        return;
    if (c->ask.stream_usage)
        write_event(out, gk_answer_json(&c->answer, json_array(), usage(c)));
    gk_buf_text(out, "data: [DONE]\n\n");
    c->over = true;
}

bool gk_completion_begin(gk_completion *c, gk_buf *out, gk_refusal *refusal) {
    if (c->ask.stream)
        await_events(c, out);
    while (!c->ask.stream && !is_done(c))
        advance(c);
    if (!c->ask.stream && !c->refusal.status)
        write_whole(c, out);
    *refusal = c->refusal;
    return !refusal->status;
}

bool gk_completion_streams(const gk_completion *c) {
    return c->ask.stream;
}

void gk_completion_continue(gk_completion *c, gk_buf *out) {
    if (c->over)
        return;
    await_events(c, out);
    if (c->refusal.status) {
        write_event(out, gk_refusal_json(&c->refusal));
        c->over = true;
    }
}

void gk_completion_close(gk_completion *c) {
    if (!c)
        return;
    if (c->running) {
        gk_refuse_abandoned(&c->refusal);
        gk_scheduler_abandon(c->lease.instance->scheduler, &c->mailbox);
    }
    while (c->running)
        collect(c);
    for (size_t i = 0; c->choices && i < c->order.job_count; i++) {
        gk_output_free(&c->choices[i].unsent);
        gk_buf_free(&c->choices[i].call_text);
    }
    gk_order_free(&c->order);
    gk_lease_return(c->manager, &c->lease);
    gk_ask_free(&c->ask);
    json_decref(c->body);
    pthread_cond_destroy(&c->mailbox.changed);
    pthread_mutex_destroy(&c->mailbox.lock);
    free(c->answer.id);
    free(c->choices);
    free(c);
}
