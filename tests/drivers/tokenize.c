/* tokenize MODEL describe | pieces | encode | frame | time
 * The last three read texts from standard input, each as a line "SIZE [START END]..." with the user's ranges, and then
 * its bytes. `encode` does each text on two threads at once, and checks that they agree. */
#include "../support/open_tokenizer.h"

#include <math.h>
#include <pthread.h>

typedef struct {
    const gk_tokenizer *tokenizer;
    gk_str text;
    GK_LIST(gk_span) user;
    gk_tokens tokens;
    gk_error err;
} job;

static void *encode(void *argument) {
    job *self = argument;
    gk_tokenize(self->tokenizer, self->text, self->user.items, self->user.count, &self->tokens, &self->err);
    return NULL;
}

static void encode_twice(job *self) {
    job twin = *self;
    pthread_t thread;
    if (pthread_create(&thread, NULL, encode, &twin) != 0)
        abort();
    encode(self);
    pthread_join(thread, NULL);
    if (twin.tokens.count != self->tokens.count ||
        (twin.tokens.count && memcmp(twin.tokens.items, self->tokens.items, twin.tokens.count * sizeof(int32_t)) != 0))
        abort();
    free(twin.tokens.items);
}

static bool run_texts(const opened_tokenizer *opened, const char *mode, gk_error *err) {
    gk_buf input = {0};
    bool ok = gk_buf_read(&input, stdin, "standard input", SIZE_MAX, err), timed = strcmp(mode, "time") == 0;
    for (char *at = input.data; ok && at < input.data + input.size;) {
        job self = {.tokenizer = opened->tokenizer, .text.size = strtoul(at, &at, 10)};
        while (*at == ' ') {
            size_t start = strtoul(at, &at, 10);
            GK_PUSH(&self.user, (gk_span){start, strtoul(at, &at, 10)});
        }
        self.text.data = at + 1;
        at += 1 + self.text.size;
        double start = gk_now();
        if (timed) {
            encode(&self);
            printf("%g %g %g", opened->load_seconds, opened->build_seconds, gk_now() - start);
        } else {
            encode_twice(&self);
        }
        if (strcmp(mode, "frame") == 0)
            gk_tokens_frame(opened->tokenizer, &self.tokens);
        for (size_t i = 0; !timed && i < self.tokens.count; i++)
            printf("%d ", self.tokens.items[i]);
        putchar('\n');
        *err = self.err;
        ok = err->code == GK_OK;
        free(self.tokens.items);
        free(self.user.items);
    }
    gk_buf_free(&input);
    return ok;
}

/* A line for each token: its bytes in hex, with control tokens and without. */
static void print_pieces(const opened_tokenizer *opened) {
    gk_buf bytes = {0};
    for (int32_t token = 0; token < opened->vocab->count; token++) {
        for (int with_control = 1; with_control >= 0; with_control--) {
            bytes.size = 0;
            gk_token_bytes(opened->tokenizer, token, with_control, &bytes);
            for (size_t i = 0; i < bytes.size; i++)
                printf("%02x", (uint8_t)bytes.data[i]);
            putchar(with_control ? ',' : '\n');
        }
    }
    gk_buf_free(&bytes);
}

static json_t *number(double value) {
    return isnan(value) ? json_null() : json_real(value);
}

static void describe(const opened_tokenizer *opened) {
    const gk_vocab *vocab = opened->vocab;
    const gk_sampling_defaults *defaults = &vocab->defaults;
    json_t *ends = json_array(), *stops = json_array(), *suppressed = json_array();
    for (int32_t token = -1; token <= vocab->count; token++)
        if (gk_token_is_end(opened->tokenizer, token))
            json_array_append_new(ends, json_integer(token));
    for (size_t i = 0; i < defaults->stop_count; i++)
        json_array_append_new(stops, gk_json_text(defaults->stops[i]));
    for (size_t i = 0; i < defaults->suppressed_count; i++)
        json_array_append_new(suppressed, json_integer(defaults->suppressed[i]));
    gk_json_print(json_pack("{si si si sb sb so so so so so so so so so so}", "count", vocab->count, "bos", vocab->bos,
                            "eos", vocab->eos, "add_bos", vocab->add_bos, "add_eos", vocab->add_eos, "ends", ends,
                            "template", gk_json_text(vocab->chat_template), "tool_template",
                            gk_json_text(vocab->tool_template), "system", gk_json_text(vocab->system), "stops", stops,
                            "suppressed", suppressed, "temperature", number(defaults->temperature), "top_k",
                            number(defaults->top_k), "repeat_penalty", number(defaults->repeat_penalty), "context",
                            number(defaults->context)),
                  stdout);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    gk_error err = {0};
    opened_tokenizer opened;
    bool ok = open_tokenizer(&opened, argv[1], &err);
    if (ok && strcmp(argv[2], "describe") == 0)
        describe(&opened);
    else if (ok && strcmp(argv[2], "pieces") == 0)
        print_pieces(&opened);
    else if (ok)
        ok = run_texts(&opened, argv[2], &err);
    close_tokenizer(&opened);
    return ok ? 0 : gk_report("tokenize", &err);
}
