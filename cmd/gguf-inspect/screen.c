/* The summary for a terminal: facts, and bars beside or below them. */
#include "inspect.h"

#include "source/locate.h"

#include <inttypes.h>

enum { LABEL = 13, WIDE = 140, MOST_TYPES = 12, LONGEST_TEXT = 160 };

/* Lines that are `columns` wide at most. */
typedef struct {
    const gk_terminal *terminal;
    int columns;
    gk_buf lines;
} panel;

static gk_label grouped(uint64_t number) {
    gk_label label = {0};
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, number);
    for (int i = 0, at = 0; i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0)
            label.text[at++] = ',';
        label.text[at++] = digits[i];
    }
    return label;
}

static gk_label rounded(uint64_t number) {
    static const char *const names[] = {"million", "billion", "trillion"};
    if (number < 1000000)
        return grouped(number);
    gk_label label;
    double scaled = (double)number / 1e6;
    size_t unit = 0;
    for (; scaled >= 999.5 && unit + 1 < GK_COUNT(names); unit++)
        scaled /= 1000;
    snprintf(label.text, sizeof label.text, "%.*f %s",
             scaled < 9.995   ? 2
             : scaled < 99.95 ? 1
                              : 0,
             scaled, names[unit]);
    return label;
}

static const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

static void add_outside(gk_buf *text, gk_str outside) {
    gk_value value = {.type = GK_VALUE_STRING, .data = (const uint8_t *)outside.data, .size = outside.size};
    add_brief_value(text, &value, 0, LONGEST_TEXT);
}

static void add_label(panel *to, const char *style, const char *label) {
    gk_str shown = gk_display_prefix(gk_str_of(label), LABEL);
    gk_buf_text(&to->lines, "  ");
    gk_buf_styled(&to->lines, to->terminal, style, shown);
    gk_buf_printf(&to->lines, "%*s", GK_MAX(LABEL - (int)gk_display_width(shown), 0) + 1, "");
}

/* Adds `text` after its label, wrapped after a comma or else a word, and empties it. */
static void add_fact(panel *to, const char *label, gk_buf *text) {
    for (gk_str rest = gk_buf_view(text); rest.size > 0; label = "") {
        gk_str line = gk_display_prefix(rest, to->columns - LABEL - 3);
        const char *space = NULL;
        for (size_t i = 0; line.size < rest.size && i < line.size; i++)
            if (line.data[i] == ' ')
                space = line.data + i;
        for (const char *at = space; at && at > line.data + line.size / 2; at--)
            if (at[0] == ' ' && (at[-1] == ',' || at[-1] == ';')) {
                space = at;
                break;
            }
        if (space && space > line.data)
            line.size = space - line.data;
        add_label(to, GK_STYLE_DIM, label);
        gk_buf_printf(&to->lines, "%.*s\n", GK_STR_ARG(line));
        rest = gk_str_trim((gk_str){rest.data + line.size, rest.size - line.size});
    }
    text->size = 0;
}

static void tell_architecture(gk_buf *text, const facts *about) {
    add_outside(text, about->architecture);
    if (!about->shape.arch)
        gk_buf_text(text, about->architecture.size ? " (unknown)" : "unknown");
    if (about->layers)
        gk_buf_printf(text, ", %" PRIu64 " layer%s", about->layers, plural(about->layers));
    if (about->width)
        gk_buf_printf(text, ", width %s", grouped(about->width).text);
}

static void tell_parameters(gk_buf *text, const facts *about) {
    const gk_census *census = &about->census;
    gk_buf_text(text, census->all.tensors ? rounded(census->all.parameters).text : "none: it has no tensors");
    if (census->expert_count && census->active.parameters)
        gk_buf_printf(text, ", %s active for each token", rounded(census->active.parameters).text);
    else if (census->all.tensors && !census->expert_count)
        gk_buf_text(text, ", all active");
}

static void tell_experts(gk_buf *text, const facts *about) {
    uint32_t layers = 0;
    bool shared = false;
    if (about->census.expert_count == 0)
        return;
    for (uint32_t i = 0; about->has_shape && i < about->shape.layer_count; i++) {
        layers += about->shape.layers[i].experts > 0;
        shared |= about->shape.layers[i].experts > 0 && about->shape.layers[i].dense_size > 0;
    }
    if (about->census.experts_used)
        gk_buf_printf(text, "%u of %u used", about->census.experts_used, about->census.expert_count);
    else
        gk_buf_printf(text, "%u", about->census.expert_count);
    if (layers)
        gk_buf_printf(text, " in %s%u layer%s", layers > 1 ? "each of " : "", layers, plural(layers));
    gk_buf_text(text, shared ? ", beside a shared one" : "");
}

static void tell_context(gk_buf *text, const facts *about) {
    if (about->context)
        gk_buf_printf(text, "%s tokens", grouped(about->context).text);
}

static void tell_attention(gk_buf *text, const facts *about) {
    static const char *const others[] = {[GK_LAYER_DELTA_NET] = "gated delta net",
                                         [GK_LAYER_MAMBA] = "Mamba",
                                         [GK_LAYER_SHORT_CONV] = "short convolution",
                                         [GK_LAYER_UNKNOWN] = "none"};
    const gk_layer_shape *first = about->attention;
    uint32_t kinds[GK_COUNT(others)] = {0}, windowed = 0, window = 0, layers = about->shape.layer_count;
    if (!about->has_shape)
        return;
    for (const gk_layer_shape *layer = about->shape.layers; layer < about->shape.layers + layers; layer++) {
        kinds[layer->kind]++;
        windowed += layer->window > 0;
        window = GK_MAX(window, layer->window);
    }
    gk_buf_text(text, about->attention_kind);
    if (first)
        gk_buf_printf(text, ", %u head%s", first->heads, plural(first->heads));
    if (first && first->kind == GK_LAYER_LATENT)
        gk_buf_printf(text, " on a cache of rank %u", about->shape.latent.rank);
    else if (first)
        gk_buf_printf(text, " of %u", first->key_size);
    if (first && first->kind == GK_LAYER_ATTENTION && first->kv_heads != first->heads)
        gk_buf_printf(text, ", %u KV head%s", first->kv_heads, plural(first->kv_heads));
    if (windowed)
        gk_buf_printf(text, "; a window of %s in %u of %u layers", grouped(window).text, windowed, layers);
    for (size_t kind = 0; kind < GK_COUNT(others); kind++)
        if (others[kind] && kinds[kind] && (first || kind != GK_LAYER_UNKNOWN))
            gk_buf_printf(text, "; %s in %u of %u layers", others[kind], kinds[kind], layers);
}

static void tell_tokenizer(gk_buf *text, const facts *about) {
    static const char *const kinds[][2] = {
        {"gpt2", "byte-level BPE"}, {"llama", "SentencePiece"}, {"bert", "WordPiece"}, {"t5", "Unigram"}};
    const gk_model *model = about->model;
    gk_str kind = gk_str_of(gk_model_has_side(model, "tokenizer.json") ? "tokenizer.json" : ""), splitter;
    gk_value_text(gk_model_get(model, "tokenizer.ggml.model"), &kind);
    for (size_t i = 0; i < GK_COUNT(kinds); i++)
        if (gk_str_is(kind, kinds[i][0]))
            kind = gk_str_of(kinds[i][1]);
    add_outside(text, kind);
    if (gk_value_text(gk_model_get(model, "tokenizer.ggml.pre"), &splitter) && !gk_str_is(splitter, "default")) {
        gk_buf_text(text, " (");
        add_outside(text, splitter);
        gk_buf_text(text, ")");
    }
    if (about->vocabulary)
        gk_buf_printf(text, "%s%s tokens", text->size ? ", " : "", grouped(about->vocabulary).text);
    if (text->size &&
        (gk_model_get(model, "tokenizer.chat_template") || gk_model_has_side(model, "chat_template.jinja")))
        gk_buf_text(text, ", chat template");
}

static void tell_licence(gk_buf *text, const facts *about) {
    add_outside(text, about->licence.size ? about->licence : gk_str_of("not in the header"));
}

static void tell_files(gk_buf *text, const facts *about) {
    size_t count;
    const gk_part *first = gk_model_parts(about->model, &count);
    const struct gk_located *located = gk_model_located(about->model);
    if (located->sliced)
        count = located->part_count;
    gk_buf_printf(text, "%s in %zu %s%s, ", gk_size_label(about->bytes).text, count, located->sliced ? "slice" : "part",
                  plural(count));
    if (gk_model_format(about->model) == GK_FORMAT_SAFETENSORS)
        gk_buf_text(text, "safetensors");
    else if (first->header.version)
        gk_buf_printf(text, "GGUF %u%s", first->header.version, first->header.big_endian ? ", big-endian" : "");
    else
        gk_buf_text(text, "GGUF");
    if (count > 0 && located->parts && gk_str_ends(gk_str_of(first->name), ".zst"))
        gk_buf_printf(text, ", compressed to %s", gk_size_label(gk_located_bytes(located)).text);
    if (located->projector)
        gk_buf_printf(text, "; a projector of %s", gk_size_label(located->projector->size).text);
}

static void tell_weights(gk_buf *text, const facts *about) {
    const gk_tally *all = &about->census.all;
    if (all->parameters)
        gk_buf_printf(text, "%.2f bits per weight, in %s tensor%s", gk_tally_bits(all), grouped(all->tensors).text,
                      plural(all->tensors));
}

static void draw_facts(panel *to, const facts *about) {
    static const struct {
        const char *label;
        void (*tell)(gk_buf *text, const facts *about);
    } rows[] = {
        {"Architecture", tell_architecture}, {"Parameters", tell_parameters}, {"Experts", tell_experts},
        {"Context", tell_context},           {"Attention", tell_attention},   {"Tokenizer", tell_tokenizer},
        {"Licence", tell_licence},           {"Files", tell_files},           {"Weights", tell_weights},
    };
    gk_buf text = {0};
    for (size_t i = 0; i < GK_COUNT(rows); i++) {
        rows[i].tell(&text, about);
        add_fact(to, rows[i].label, &text);
    }
    gk_buf_free(&text);
}

static void draw_bar(panel *to, const char *colour, const gk_tally *tally, uint64_t all) {
    enum { FIGURES = 17, DETAILS = 12, LEAST_BAR = 10 };
    double share = all ? (double)tally->bytes / (double)all : 0;
    int room = to->columns - LABEL - 3 - FIGURES;
    bool details = room - DETAILS >= LEAST_BAR;
    gk_buf name = {0};
    gk_buf_escaped(&name, gk_str_of(tally->name));
    add_label(to, NULL, name.data);
    gk_buf_free(&name);
    gk_buf_coloured_bar(&to->lines, to->terminal, colour, share, GK_MIN(details ? room - DETAILS : room, 48));
    gk_buf_printf(&to->lines, " %5.1f%% %9s", 100 * share, gk_size_label(tally->bytes).text);
    if (details && tally->parameters)
        gk_buf_printf(&to->lines, " %6.2f bits", GK_MIN(gk_tally_bits(tally), 999));
    gk_buf_text(&to->lines, "\n");
}

static void draw_bars(panel *to, const gk_census *census) {
    const gk_tally *all = &census->all;
    gk_tally rest = {.name = "Other types"};
    for (size_t i = 0; i < census->types.count; i++) {
        const gk_tally *type = &census->types.items[i];
        if (i < MOST_TYPES)
            draw_bar(to, GK_STYLE_CYAN, type, all->bytes);
        else
            rest.bytes += type->bytes;
    }
    if (census->types.count > MOST_TYPES)
        draw_bar(to, GK_STYLE_CYAN, &rest, all->bytes);
    if (census->expert_count == 0)
        return;
    const gk_tally *experts = &census->experts, *active = &census->active;
    const gk_tally uses[] = {
        {"Experts", 0, experts->parameters, experts->bytes},
        {"Always used", 0, all->parameters - experts->parameters, all->bytes - experts->bytes},
        {"Each token", 0, active->parameters, active->bytes},
    };
    gk_buf_text(&to->lines, "\n");
    for (size_t i = 0; i < GK_COUNT(uses); i++)
        if (uses[i].bytes)
            draw_bar(to, GK_STYLE_GREEN, &uses[i], all->bytes);
}

static gk_str take_line(gk_str *lines) {
    const char *end = memchr(lines->data, '\n', lines->size);
    gk_str line = {lines->data, end ? end - lines->data : 0};
    if (end)
        *lines = (gk_str){end + 1, lines->size - line.size - 1};
    return line;
}

static void print_side_by_side(const panel *left, const panel *right) {
    for (gk_str lefts = gk_buf_view(&left->lines), rights = gk_buf_view(&right->lines); lefts.size || rights.size;) {
        gk_str a = take_line(&lefts), b = take_line(&rights);
        printf("%.*s%*s%.*s\n", GK_STR_ARG(a), b.size ? left->columns - (int)gk_display_width(a) : 0, "",
               GK_STR_ARG(b));
    }
}

static void print_title(const facts *about, const gk_terminal *terminal) {
    gk_buf name = {0}, line = {0};
    gk_str reference = gk_str_of(gk_model_reference(about->model));
    add_outside(&name, about->name);
    gk_str title = name.size ? gk_display_prefix(gk_buf_view(&name), terminal->columns) : reference;
    gk_buf_styled(&line, terminal, GK_STYLE_BOLD, title);
    if (name.size) {
        bool fit = gk_display_width(title) + 2 + gk_display_width(reference) <= (size_t)terminal->columns;
        gk_buf_text(&line, fit ? "  " : "\n");
        gk_buf_styled(&line, terminal, GK_STYLE_DIM, reference);
    }
    printf("%s\n\n", line.data);
    gk_buf_free(&name);
    gk_buf_free(&line);
}

void print_screen(const gk_model *model) {
    facts about;
    facts_gather(&about, model);
    gk_terminal terminal = gk_terminal_of(stdout);
    bool wide = terminal.columns >= WIDE;
    int columns = wide ? GK_MIN(terminal.columns / 2, 80) : GK_MAX(terminal.columns, 40);
    panel left = {&terminal, columns, {0}}, right = {&terminal, columns - 1, {0}};
    print_title(&about, &terminal);
    draw_facts(&left, &about);
    draw_bars(&right, &about.census);
    if (wide)
        print_side_by_side(&left, &right);
    else
        printf("%s%s%s", left.lines.data, right.lines.size ? "\n" : "", gk_buf_view(&right.lines).data);
    gk_buf_free(&left.lines);
    gk_buf_free(&right.lines);
    facts_free(&about);
}
