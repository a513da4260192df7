/* One model's memory by context, against its layers or its cache type. */
#include "tool.h"

enum { MOST_VARIANTS = 4, MOST_CONTEXTS = 20, LEAST_CONTEXT = 2048 };

typedef struct {
    gk_setup setup;
    gk_label title;
} variant;

static size_t cache_variants(const answer *model, variant *variants) {
    static const gk_type types[MOST_VARIANTS] = {GK_F16, GK_Q8_0, GK_Q5_1, GK_Q4_0};
    size_t count = 0;
    for (size_t i = 0; i < MOST_VARIANTS; i++) {
        variant *added = &variants[count];
        gk_error err;
        added->setup = model->fit.setup;
        added->setup.key_type = added->setup.value_type = types[i];
        snprintf(added->title.text, sizeof added->title.text, "%s", cache_type_name(types[i]));
        count += gk_setup_check(&model->load, &added->setup, &err);
    }
    return count;
}

/* From everything on the card down: by experts where the model has them, else by whole layers. */
static size_t layer_variants(const answer *model, variant *variants) {
    const gk_load *load = &model->load;
    for (uint32_t i = 0; i < MOST_VARIANTS; i++) {
        gk_setup *setup = &variants[i].setup;
        *setup = model->fit.setup;
        setup->cpu_moe_layers = load->expert_layers * i / (MOST_VARIANTS - 1);
        setup->gpu_layers = load->tier_count - (load->expert_layers ? 0 : load->tier_count * i / MOST_VARIANTS);
        snprintf(variants[i].title.text, sizeof variants->title.text, load->expert_layers ? "-ncmoe %u" : "-ngl %u",
                 load->expert_layers ? setup->cpu_moe_layers : setup->gpu_layers);
    }
    return MOST_VARIANTS;
}

static size_t contexts_of(const answer *model, uint32_t *contexts) {
    uint32_t asked = model->fit.setup.context;
    uint32_t most = GK_MAX(GK_MIN(model->load.shape.trained_context, GK_MAX_CONTEXT), asked);
    size_t count = 0;
    for (uint32_t context = GK_MIN(LEAST_CONTEXT, asked); context < most;) {
        contexts[count++] = context;
        uint32_t next = LEAST_CONTEXT;
        while (next <= context)
            next *= 2;
        context = context < asked ? GK_MIN(next, asked) : next;
    }
    contexts[count] = most;
    return count + 1;
}

static answer answer_at(const request *asked, const answer *model, const variant *column, uint32_t context) {
    answer cell = *model;
    gk_machine machine = asked->machine;
    machine.fixed_layers = machine.fixed_experts = true;
    cell.fit.setup = column->setup;
    cell.fit.setup.context = context;
    if (asked->fitting)
        cell.fit = gk_fit_model(&model->load, &cell.fit.setup, &machine);
    else
        cell.fit.estimate = gk_estimate_memory(&model->load, &cell.fit.setup);
    return cell;
}

static void print_line(const request *asked, const answer *cell) {
    const gk_fit *fit = &cell->fit;
    if (asked->json) {
        json_t *json = answer_json(asked, cell);
        json_object_del(json, "max_ctx");
        gk_json_print(json, stdout);
        return;
    }
    printf("%u\t%u\t%u\t%s\t", fit->setup.context, fit->setup.gpu_layers, fit->setup.cpu_moe_layers,
           cache_type_name(fit->setup.key_type));
    request plain = *asked;
    plain.fitting = false;
    if (asked->fitting)
        printf("%s\t", verdict_name(fit->verdict));
    print_table(&plain, cell, 1, cell);
}

static void add_cell(gk_buf *text, const gk_terminal *terminal, const request *asked, const gk_fit *fit, double scale,
                     int bar) {
    const char *style = asked->fitting ? verdict_style(fit->verdict) : GK_STYLE_CYAN;
    gk_buf_printf(text, " %6.1f%s", mib(fit->estimate.safe) / 1024, fit->verdict ? " " : "!");
    gk_buf_coloured_bar(text, terminal, style, (double)fit->estimate.safe / scale, bar);
}

static uint64_t cards_size(const request *asked) {
    uint64_t size = 0;
    for (uint32_t card = 0; card < asked->setup.cards; card++)
        size += asked->machine.cards[card];
    return size;
}

static void print_grid(const request *asked, const answer *model, const variant *variants, size_t columns,
                       const uint32_t *contexts, size_t rows) {
    enum { CONTEXT_WIDTH = 7, FIGURE_WIDTH = 8, MOST_BAR = 24 };
    gk_terminal terminal = gk_terminal_of(stdout);
    int bar = GK_MAX(GK_MIN((terminal.columns - CONTEXT_WIDTH) / (int)GK_MAX(columns, 1) - FIGURE_WIDTH, MOST_BAR), 1);
    uint64_t full =
        asked->fitting ? cards_size(asked) : answer_at(asked, model, variants, contexts[rows - 1]).fit.estimate.safe;
    gk_buf text = {0}, titles = {0};
    gk_buf_styled(&text, &terminal, GK_STYLE_BOLD, gk_str_of(model->reference));
    gk_buf_printf(&text, "\nGiB of GPU memory, with the margin%s", model->load.shape.arch ? "" : ", at most");
    if (asked->fitting)
        gk_buf_printf(&text, "; a full bar is %s, and ! does not fit", gk_size_label(full).text);
    gk_buf_text(&text, "\n\n");
    gk_buf_text(&titles, "CONTEXT");
    for (size_t i = 0; i < columns; i++)
        gk_buf_printf(&titles, "%*s%-*s", FIGURE_WIDTH, "", i + 1 < columns ? bar : 0, variants[i].title.text);
    gk_buf_styled(&text, &terminal, GK_STYLE_DIM, gk_buf_view(&titles));
    for (size_t row = 0; row < rows; row++) {
        gk_buf_printf(&text, "\n%*s", CONTEXT_WIDTH, count_label(contexts[row]).text);
        for (size_t i = 0; i < columns; i++) {
            answer cell = answer_at(asked, model, &variants[i], contexts[row]);
            add_cell(&text, &terminal, asked, &cell.fit, (double)GK_MAX(full, 1), bar);
        }
    }
    puts(text.data);
    gk_buf_free(&text);
    gk_buf_free(&titles);
}

void print_sweep(const request *asked, const answer *model) {
    variant variants[MOST_VARIANTS];
    uint32_t contexts[MOST_CONTEXTS];
    size_t columns = asked->sweep == SWEEP_CACHE ? cache_variants(model, variants) : layer_variants(model, variants);
    size_t rows = contexts_of(model, contexts);
    if (!asked->json && gk_terminal_of(stdout).is_terminal) {
        print_grid(asked, model, variants, columns, contexts, rows);
        return;
    }
    for (size_t i = 0; i < rows * columns; i++) {
        answer cell = answer_at(asked, model, &variants[i % columns], contexts[i / columns]);
        print_line(asked, &cell);
    }
}
