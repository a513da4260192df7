/* One model, for a terminal. */
#include "tool.h"

#include <math.h>

enum { PARTS = 5, MOST_COLUMNS = 100, LABEL = 9 };

static const struct {
    const char *name, *style, *block, *letter;
} parts[PARTS] = {
    {"weights", "34", "█", "#"},  {"context", "36", "▓", "="},        {"compute", "35", "▒", "+"},
    {"overhead", "33", "▚", "o"}, {"margin", GK_STYLE_DIM, "░", "-"},
};

typedef struct {
    gk_terminal terminal;
    gk_buf text;
    int columns;
} page;

/* A place's bytes by part, and how many it has; 0 if that is not known. */
typedef struct {
    char name[16];
    uint64_t bytes[PARTS], total, size;
} stack;

static void styled(page *p, const char *style, const char *text) {
    gk_buf_styled(&p->text, &p->terminal, style, gk_str_of(text));
}

static void repeat(page *p, const char *style, const char *mark, int count) {
    gk_buf run = {0};
    for (int i = 0; i < count; i++)
        gk_buf_text(&run, mark);
    if (count > 0)
        styled(p, style, run.data);
    gk_buf_free(&run);
}

/* With colour, parts are solid blocks. Without it, their texture tells them apart. */
static const char *mark_of(const page *p, size_t part) {
    if (!p->terminal.unicode)
        return parts[part].letter;
    return p->terminal.colour && part + 1 < PARTS ? parts[0].block : parts[part].block;
}

static void label(page *p, const char *name) {
    styled(p, GK_STYLE_DIM, name);
    repeat(p, NULL, " ", LABEL - (int)strlen(name));
}

static stack stack_of(const gk_usage *usage, uint64_t total, uint64_t size) {
    return (stack){"",
                   {usage->weights, usage->context, usage->compute, usage->overhead, total - gk_usage_total(usage)},
                   total,
                   size};
}

static void add_bar(page *p, const stack *place) {
    enum { FIGURES = 22 };
    int width = GK_MAX(p->columns - LABEL - FIGURES, PARTS), drawn = 0;
    double scale = width / (double)GK_MAX(GK_MAX(place->total, place->size), 1);
    int edge =
        place->size && place->total > place->size ? GK_MIN((int)((double)place->size * scale), width - 1) : width;
    uint64_t reached = 0;
    label(p, place->name);
    for (size_t part = 0; part < PARTS; part++) {
        reached += place->bytes[part];
        int until = (int)lround((double)reached * scale), within = GK_MAX(GK_MIN(until, edge), drawn);
        repeat(p, parts[part].style, mark_of(p, part), within - drawn);
        repeat(p, GK_STYLE_RED, p->terminal.colour ? mark_of(p, 0) : "!", until - within);
        drawn = until;
    }
    repeat(p, GK_STYLE_DIM, p->terminal.unicode ? "·" : ".", width - drawn);
    gk_buf_text(&p->text, "  ");
    styled(p, edge < width ? GK_STYLE_RED : GK_STYLE_BOLD, gk_size_label(place->total).text);
    if (place->size)
        gk_buf_printf(&p->text, " of %s", gk_size_label(place->size).text);
    gk_buf_text(&p->text, "\n");
}

static size_t stacks_of(const request *asked, const gk_fit *fit, stack *stacks) {
    size_t count = 0;
    for (; count < fit->setup.cards; count++) {
        const gk_usage *card = &fit->estimate.places[count];
        stacks[count] = stack_of(card, gk_usage_needs(card), asked->machine.cards[count]);
        snprintf(stacks[count].name, sizeof stacks->name, fit->setup.cards > 1 ? "GPU %zu" : "GPU", count);
    }
    const gk_usage *host = &fit->estimate.places[GK_HOST];
    stacks[count] = stack_of(host, gk_usage_total(host), asked->machine.ram);
    strcpy(stacks[count].name, "RAM");
    return count + 1;
}

static void add_bars(page *p, const request *asked, const stack *stacks, size_t count) {
    if (asked->machine.one_pool) {
        stack pool = stacks[0];
        strcpy(pool.name, "Memory");
        for (size_t part = 0; part < PARTS; part++)
            pool.bytes[part] += stacks[1].bytes[part];
        pool.total += stacks[1].total;
        add_bar(p, &pool);
        return;
    }
    for (size_t i = 0; i < count - !asked->fitting; i++)
        add_bar(p, &stacks[i]);
}

static void add_figure(page *p, const char *style, const char *prefix, uint64_t bytes) {
    char figure[32], cell[48];
    snprintf(figure, sizeof figure, "%s%.0f", prefix, ceil(mib(bytes)));
    snprintf(cell, sizeof cell, "%10s", bytes ? figure : "-");
    styled(p, bytes ? style : GK_STYLE_DIM, cell);
}

static void add_breakdown(page *p, const stack *stacks, size_t count, bool bound) {
    char title[32];
    repeat(p, NULL, " ", LABEL);
    styled(p, GK_STYLE_DIM, "MiB       ");
    for (size_t i = 0; i < count; i++) {
        snprintf(title, sizeof title, "%10.15s", stacks[i].name);
        styled(p, GK_STYLE_DIM, title);
    }
    for (size_t part = 0; part < PARTS; part++) {
        if (part + 1 == PARTS) {
            gk_buf_printf(&p->text, "\n%*s  %-8s", LABEL, "", "in use");
            for (size_t i = 0; i < count; i++)
                add_figure(p, GK_STYLE_BOLD, "", stacks[i].total - stacks[i].bytes[part]);
        }
        gk_buf_printf(&p->text, "\n%*s", LABEL, "");
        styled(p, parts[part].style, mark_of(p, part));
        gk_buf_printf(&p->text, " %-8s", parts[part].name);
        for (size_t i = 0; i < count; i++)
            add_figure(p, NULL, bound && part == 1 ? "<=" : "", stacks[i].bytes[part]);
    }
    gk_buf_text(&p->text, "\n\n");
}

static void add_verdict(page *p, const answer *model) {
    const gk_fit *fit = &model->fit;
    uint32_t layers = model->load.tier_count, on_host = layers - fit->setup.gpu_layers;
    label(p, "Fits");
    styled(p, verdict_style(fit->verdict), verdict_name(fit->verdict));
    if (fit->verdict && on_host)
        gk_buf_printf(&p->text, ", with %u of %u layers%s in RAM", on_host, layers,
                      fit->setup.cpu_moe_layers ? " and experts" : "");
    else if (fit->verdict && fit->setup.cpu_moe_layers)
        gk_buf_printf(&p->text, ", with the experts of %u layer%s in RAM", fit->setup.cpu_moe_layers,
                      fit->setup.cpu_moe_layers > 1 ? "s" : "");
    gk_buf_text(&p->text, "\n");
    if (model->largest_context) {
        label(p, "Context");
        gk_buf_printf(&p->text, "up to %s %s\n", count_label(model->largest_context).text,
                      fit->verdict == GK_FITS_GPU ? "wholly on the GPU" : "with the help of RAM");
    }
}

static void add_remarks(page *p, const request *asked, const answer *model) {
    const gk_load *load = &model->load;
    if (!load->shape.checkpoint) {
        label(p, model->fit.verdict ? "Flags" : "Nearest");
        add_placement(&p->text, model);
        gk_buf_printf(&p->text, " -c %u", model->fit.setup.context);
        styled(p, GK_STYLE_DIM, model->fit.verdict ? "  (--args prints them all)" : "");
        gk_buf_text(&p->text, "\n");
    }
    if (asked->gpu_rate > 0 || asked->ram_rate > 0) {
        double full = gk_speed_ceiling(&model->fit.estimate, asked->gpu_rate, asked->ram_rate, true);
        label(p, "Speed");
        if (full > 0)
            gk_buf_printf(&p->text, "at most %.1f tokens a second, and %.1f with the context full\n",
                          gk_speed_ceiling(&model->fit.estimate, asked->gpu_rate, asked->ram_rate, false), full);
        else
            gk_buf_printf(&p->text, "needs --%s-bandwidth too\n", asked->gpu_rate > 0 ? "ram" : "gpu");
    }
    if (asked->formula) {
        double formula = gk_oobabooga_mib(load, &model->fit.setup);
        label(p, "Formula");
        gk_buf_printf(&p->text, "oobabooga's gives %.0f MiB, or %.0f to be safe\n", formula,
                      formula + GK_OOBABOOGA_MARGIN_MIB);
    }
    if (load->expert_layers) {
        label(p, "moe-run");
        gk_buf_printf(&p->text, "always uses %s, and %s of experts for each token\n",
                      gk_size_label(load->always_used).text, gk_size_label(load->expert_bytes_a_token).text);
    }
}

void print_screen(const request *asked, const answer *model) {
    page p = {.terminal = gk_terminal_of(stdout)};
    p.columns = GK_MIN(p.terminal.columns, MOST_COLUMNS);
    const gk_setup *setup = &model->fit.setup;
    styled(&p, GK_STYLE_BOLD, model->reference);
    gk_buf_text(&p.text, "\n");
    gk_buf_escaped(&p.text, gk_str_of(model->load.shape.name));
    gk_buf_printf(&p.text, ", %s, %s tokens in %s", gk_size_label(model->load.file_bytes).text,
                  count_label(setup->context).text, cache_type_name(setup->key_type));
    if (setup->value_type != setup->key_type)
        gk_buf_printf(&p.text, " and %s", cache_type_name(setup->value_type));
    gk_buf_text(&p.text, "\n\n");
    stack stacks[GK_PLACES];
    size_t count = stacks_of(asked, &model->fit, stacks);
    add_bars(&p, asked, stacks, count);
    gk_buf_text(&p.text, "\n");
    add_breakdown(&p, stacks, count, !model->load.shape.arch);
    if (asked->fitting)
        add_verdict(&p, model);
    add_remarks(&p, asked, model);
    fwrite(p.text.data, 1, p.text.size, stdout);
    gk_buf_free(&p.text);
}
