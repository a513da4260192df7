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

/* The length of the start that all references share, up to a separator. */
static size_t shared_start(const answer *models, size_t count) {
    const char *first = models->reference;
    size_t shared = strlen(first);
    for (size_t i = 1; i < count; i++) {
        size_t same = 0;
        while (same < shared && models[i].reference[same] == first[same])
            same++;
        shared = same;
    }
    while (shared > 0 && !strchr("/:-", first[shared - 1]))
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

static uint64_t all_bytes(const request *asked, const answer *model) {
    const gk_estimate *estimate = &model->fit.estimate;
    return estimate->safe + (asked->fitting ? gk_usage_total(&estimate->places[GK_HOST]) : 0);
}

/* Solid for what is on the cards, and light for what is in RAM. */
static void add_bar(gk_table *table, const request *asked, const answer *model, double columns_a_byte) {
    long on_cards = lround((double)model->fit.estimate.safe * columns_a_byte);
    long all = lround((double)all_bytes(asked, model) * columns_a_byte);
    gk_buf bar = {0};
    for (long i = 0; i < GK_MAX(all, 1); i++)
        gk_buf_bar(&bar, &table->terminal, i < GK_MAX(on_cards, 1), 1);
    gk_table_styled(table, asked->fitting ? verdict_style(model->fit.verdict) : GK_STYLE_CYAN, gk_buf_view(&bar));
    gk_buf_free(&bar);
}

typedef struct {
    bool shown[COLUMNS];
    size_t skipped; /* of each reference, which a heading shows once */
    double columns_a_byte;
} layout;

static const char best_mark[] = " (best)";

static layout layout_of(const request *asked, const answer *models, size_t count, const gk_terminal *terminal) {
    enum { LEAST_BAR = 8, MOST_BAR = 48 };
    static const int widths[COLUMNS] = {9, 2, 10, 10, 10, 5, 7, 9, 8, 0};
    size_t skipped = terminal->is_terminal ? shared_start(models, count) : 0, longest = 0;
    uint64_t largest = 1;
    bool experts = !terminal->is_terminal, fits = asked->fitting, timed = asked->gpu_rate > 0 || asked->ram_rate > 0;
    for (size_t i = 0; i < count; i++) {
        longest = GK_MAX(longest, strlen(models[i].reference) - skipped);
        largest = GK_MAX(largest, all_bytes(asked, &models[i]));
        experts |= models[i].load.expert_layers > 0;
    }
    layout l = {{fits, true, !fits || !terminal->is_terminal, true, true, fits, fits && experts, fits, timed, true},
                .skipped = skipped};
    int room = terminal->columns - (int)longest - (fits ? (int)strlen(best_mark) : 0);
    for (int column = 0; column < COLUMNS; column++)
        room -= l.shown[column] ? widths[column] : 0;
    l.shown[BAR] = room >= LEAST_BAR;
    l.columns_a_byte = GK_MIN(room, MOST_BAR) / (double)largest;
    return l;
}

void print_table(const request *asked, const answer *models, size_t count, const answer *best) {
    static const gk_column all[COLUMNS] = {
        {.title = "FITS"},        {"", .terminal_only = true}, {"GPU", .right = true},   {"SAFE", .right = true},
        {"RAM", .right = true},   {"NGL", .right = true},      {"NCMOE", .right = true}, {"MAX CTX", .right = true},
        {"TOK/S", .right = true}, {.title = "MODEL"},
    };
    gk_terminal terminal = gk_terminal_of(stdout);
    layout l = layout_of(asked, models, count, &terminal);
    gk_column columns[COLUMNS];
    size_t used = 0;
    for (int column = 0; column < COLUMNS; column++)
        if (l.shown[column])
            columns[used++] = all[column];
    gk_buf text = {0};
    if (l.skipped) {
        gk_buf_styled(&text, &terminal, GK_STYLE_BOLD, (gk_str){models->reference, l.skipped});
        printf("%s*\n", text.data);
    }
    gk_table table = gk_table_start(stdout, columns, used);
    for (const answer *each = models; each < models + count; each++) {
        for (int column = 0; column < MODEL; column++)
            if (l.shown[column] && column == BAR)
                add_bar(&table, asked, each, l.columns_a_byte);
            else if (l.shown[column])
                add_cell(&table, column, asked, each);
        bool chosen = terminal.is_terminal && asked->fitting && each == best && best->fit.verdict;
        text.size = 0;
        gk_buf_printf(&text, "%s%s", each->reference + l.skipped, chosen ? best_mark : "");
        gk_table_styled(&table, chosen ? GK_STYLE_BOLD : NULL, gk_buf_view(&text));
    }
    gk_table_end(&table);
    gk_buf_free(&text);
}
