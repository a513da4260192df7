/* Many models, or one model under many settings. */
#include "tool.h"

#include <math.h>

gk_label count_label(uint32_t tokens) {
    gk_label label;
    bool round = tokens && tokens % 1024 == 0;
    snprintf(label.text, sizeof label.text, round ? "%uk" : "%u", round ? tokens / 1024 : tokens);
    return label;
}

const char *verdict_style(gk_verdict verdict) {
    return verdict == GK_FITS_GPU ? GK_STYLE_GREEN : verdict == GK_FITS_WITH_RAM ? GK_STYLE_YELLOW : GK_STYLE_RED;
}

uint64_t cards_size(const request *asked) {
    uint64_t size = 0;
    for (uint32_t card = 0; card < asked->setup.cards; card++)
        size += asked->machine.cards[card];
    return size;
}

/* A terminal gets units, and a pipe whole MiB. */
static void add_mib(gk_table *table, double value, bool bound) {
    if (table->terminal.is_terminal)
        gk_table_printf(table, "%s%s", bound ? "<=" : "", gk_size_label((uint64_t)(fmax(value, 0) * GK_MIB)).text);
    else
        gk_table_printf(table, "%.0f", ceil(value));
}

static void add_count(gk_table *table, uint32_t count) {
    if (table->terminal.is_terminal)
        gk_table_text(table, gk_str_of(count ? count_label(count).text : "-"));
    else
        gk_table_printf(table, "%u", count);
}

/* The length of the start that all references share, up to a slash or a colon. */
static size_t shared_start(const answer *models, size_t count) {
    const char *first = models->reference;
    size_t shared = strlen(first);
    for (size_t i = 1; i < count; i++) {
        size_t same = 0;
        while (same < shared && models[i].reference[same] == first[same])
            same++;
        shared = same;
    }
    while (shared > 0 && first[shared - 1] != '/' && first[shared - 1] != ':')
        shared--;
    return shared;
}

enum { FIT, BAR, GPU, SAFE, RAM, LAYERS, EXPERTS, CONTEXT, SPEED, MODEL, COLUMNS };

static void add_cell(gk_table *table, int column, const request *asked, const answer *model) {
    const gk_fit *fit = &model->fit;
    double formula = gk_oobabooga_mib(&model->load, &fit->setup), speed;
    bool bound = !model->load.shape.arch;
    switch (column) {
    case FIT: gk_table_styled(table, verdict_style(fit->verdict), gk_str_of(verdict_name(fit->verdict))); break;
    case GPU: add_mib(table, asked->formula ? formula : mib(gk_usage_total(&fit->estimate.gpu)), bound); break;
    case SAFE:
        add_mib(table, asked->formula ? formula + GK_OOBABOOGA_MARGIN_MIB : mib(fit->estimate.safe), bound);
        break;
    case RAM: add_mib(table, mib(gk_usage_total(&fit->estimate.places[GK_HOST])), false); break;
    case LAYERS: gk_table_printf(table, "%u", fit->setup.gpu_layers); break;
    case EXPERTS: gk_table_printf(table, "%u", fit->setup.cpu_moe_layers); break;
    case CONTEXT: add_count(table, model->largest_context); break;
    default:
        speed = gk_speed_ceiling(&fit->estimate, asked->gpu_rate, asked->ram_rate, false);
        gk_table_printf(table, speed > 0 ? "%.1f" : "-", speed);
    }
}

void print_table(const request *asked, const answer *models, size_t count, const answer *best) {
    enum { LEAST_BAR = 8, MOST_BAR = 40 };
    static const gk_column all[COLUMNS] = {
        {.title = "FITS"},        {"", .terminal_only = true}, {"GPU", .right = true},   {"SAFE", .right = true},
        {"RAM", .right = true},   {"NGL", .right = true},      {"NCMOE", .right = true}, {"MAX CTX", .right = true},
        {"TOK/S", .right = true}, {.title = "MODEL"},
    };
    static const int widths[COLUMNS] = {9, 2, 10, 10, 10, 5, 7, 9, 8, 0};
    gk_terminal terminal = gk_terminal_of(stdout);
    size_t skipped = terminal.is_terminal ? shared_start(models, count) : 0, longest = 0;
    uint64_t largest = 1;
    bool experts = !terminal.is_terminal;
    for (size_t i = 0; i < count; i++) {
        longest = GK_MAX(longest, strlen(models[i].reference) - skipped);
        largest = GK_MAX(largest, models[i].fit.estimate.safe);
        experts |= models[i].load.expert_layers > 0;
    }
    bool fits = asked->fitting, timed = asked->gpu_rate > 0 || asked->ram_rate > 0;
    bool shown[COLUMNS] = {fits,  true, !fits || !terminal.is_terminal, true, true, fits, fits && experts, fits,
                           timed, true};
    int room = terminal.columns - (int)longest - (fits ? (int)strlen(" (best)") : 0);
    for (int column = 0; column < COLUMNS; column++)
        room -= shown[column] ? widths[column] : 0;
    shown[BAR] = room >= LEAST_BAR;
    gk_column columns[COLUMNS];
    size_t used = 0;
    for (int column = 0; column < COLUMNS; column++)
        if (shown[column])
            columns[used++] = all[column];

    gk_buf text = {0};
    if (skipped) {
        gk_buf_styled(&text, &terminal, GK_STYLE_BOLD, (gk_str){models->reference, skipped});
        printf("%s\n", text.data);
    }
    gk_table table = gk_table_start(stdout, columns, used);
    for (const answer *each = models; each < models + count; each++) {
        for (int column = 0; column < MODEL; column++)
            if (shown[column] && column == BAR)
                gk_table_bar(&table,
                             (double)each->fit.estimate.safe / (double)(fits ? GK_MAX(cards_size(asked), 1) : largest),
                             GK_MIN(room, MOST_BAR));
            else if (shown[column])
                add_cell(&table, column, asked, each);
        bool chosen = terminal.is_terminal && fits && each == best && best->fit.verdict;
        text.size = 0;
        gk_buf_printf(&text, "%s%s", each->reference + skipped, chosen ? " (best)" : "");
        gk_table_styled(&table, chosen ? GK_STYLE_BOLD : NULL, gk_buf_view(&text));
    }
    gk_table_end(&table);
    gk_buf_free(&text);
}
