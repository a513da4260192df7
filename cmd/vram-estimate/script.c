/* Output for programs: llama.cpp's flags, and JSON. */
#include "tool.h"

#include <math.h>
#include <unistd.h>

const char *verdict_name(gk_verdict verdict) {
    return verdict == GK_FITS_GPU ? "gpu" : verdict == GK_FITS_WITH_RAM ? "gpu+ram" : "no";
}

void add_placement(gk_buf *text, const answer *model) {
    const gk_setup *setup = &model->fit.setup;
    gk_buf_printf(text, "-ngl %u", setup->gpu_layers);
    if (setup->cpu_moe_layers)
        gk_buf_printf(text, " --n-cpu-moe %u", setup->cpu_moe_layers);
    for (uint32_t card = 0; setup->cards > 1 && card < setup->cards; card++)
        gk_buf_printf(text, "%s%.9g", card ? "," : " -ts ", (double)setup->split[card]);
}

/* The flags are meant for an unquoted $args, where a word with a space in it would fall apart. */
static void add_word(gk_buf *text, const char *flag, const char *word, bool usable) {
    gk_buf escaped = {0};
    gk_buf_escaped(&escaped, gk_str_of(word));
    if (usable && escaped.size == strlen(word) && !strchr(word, ' ')) {
        gk_buf_printf(text, "%s %s ", flag, word);
    } else {
        char *notice = gk_format("the estimate counts %s '%s', which you must add to these flags yourself", flag, word);
        gk_print_notice(PROGRAM, notice);
        free(notice);
    }
    gk_buf_free(&escaped);
}

void print_args(const request *asked, const answer *model) {
    const gk_setup *setup = &model->fit.setup;
    gk_buf text = {0};
    /* First, as the first rule that matches a tensor wins, and --n-cpu-moe is such rules too. */
    for (size_t i = 0; i < asked->override_texts.count; i++)
        add_word(&text, "-ot", asked->override_texts.items[i], true);
    if (asked->projector)
        add_word(&text, "--mmproj", asked->projector, access(asked->projector, R_OK) == 0);
    if (asked->draft) {
        add_word(&text, "-md", asked->draft, access(asked->draft, R_OK) == 0);
        gk_buf_text(&text, "--spec-type draft-simple --spec-draft-n-max 3 -ngld all -ctkd f16 -ctvd f16 ");
    }
    add_placement(&text, model);
    gk_buf_printf(&text, "%s -sm layer -c %u -ctk %s -ctv %s -fa %s -b %u -ub %u -np %u%s%s%s --fit off",
                  setup->cards > 1 ? "" : " -ts 1", setup->context, cache_type_name(setup->key_type),
                  cache_type_name(setup->value_type), setup->flash_attention ? "on" : "off", setup->batch,
                  setup->ubatch, setup->slots, setup->unified_cache ? " -kvu" : "",
                  setup->full_window ? " --swa-full" : "", setup->cache_on_host ? " -nkvo" : "");
    puts(text.data);
    gk_buf_free(&text);
}

/* In quarters, which print exactly, and rounded up. */
static json_t *mib_json(double value) {
    return json_real(ceil(value * 4) / 4);
}

static json_t *usage_json(const gk_usage *usage) {
    return json_pack("{sosososo}", "weights_mib", mib_json(mib(usage->weights)), "context_mib",
                     mib_json(mib(usage->context)), "compute_mib", mib_json(mib(usage->compute)), "overhead_mib",
                     mib_json(mib(usage->overhead)));
}

static json_t *cards_json(const request *asked, const gk_fit *fit) {
    json_t *cards = json_array();
    for (uint32_t i = 0; i < fit->setup.cards; i++) {
        const gk_usage *usage = &fit->estimate.places[i];
        json_t *card = usage_json(usage);
        json_object_set_new(card, "needs_mib", mib_json(mib(gk_usage_needs(usage))));
        json_object_set_new(card, "share", json_real(fit->setup.split[i]));
        if (asked->fitting)
            json_object_set_new(card, "size_mib", mib_json(mib(asked->machine.cards[i])));
        json_array_append_new(cards, card);
    }
    return cards;
}

static json_t *setup_json(const gk_setup *setup) {
    return json_pack("{sisisisssssbsisisisb}", "ctx", (int)setup->context, "ngl", (int)setup->gpu_layers, "n_cpu_moe",
                     (int)setup->cpu_moe_layers, "ctk", cache_type_name(setup->key_type), "ctv",
                     cache_type_name(setup->value_type), "flash_attn", setup->flash_attention, "batch",
                     (int)setup->batch, "ubatch", (int)setup->ubatch, "parallel", (int)setup->slots, "kv_unified",
                     setup->unified_cache);
}

json_t *answer_json(const request *asked, const answer *model) {
    const gk_fit *fit = &model->fit;
    const gk_estimate *estimate = &fit->estimate;
    const gk_load *load = &model->load;
    double formula = gk_oobabooga_mib(load, &fit->setup);
    json_t *json =
        json_pack("{sososososososbsosi}", "model", gk_json_text(gk_str_of(model->reference)), "gpu_mib",
                  mib_json(asked->formula ? formula : mib(gk_usage_total(&estimate->gpu))), "safe_mib",
                  mib_json(asked->formula ? formula + GK_OOBABOOGA_MARGIN_MIB : mib(estimate->safe)), "host_mib",
                  mib_json(mib(gk_usage_total(&estimate->places[GK_HOST]))), "breakdown", usage_json(&estimate->gpu),
                  "host_breakdown", usage_json(&estimate->places[GK_HOST]), "context_is_bound", !load->shape.arch,
                  "cards", cards_json(asked, fit), "trained_ctx", (int)load->shape.trained_context);
    json_object_update_new(json, setup_json(&fit->setup));
    if (asked->formula)
        json_object_set_new(json, "formula", json_string("oobabooga"));
    if (asked->fitting)
        json_object_update_new(
            json, json_pack("{sssi}", "fit", verdict_name(fit->verdict), "max_ctx", (int)model->largest_context));
    double empty = gk_speed_ceiling(estimate, asked->gpu_rate, asked->ram_rate, false);
    double full = gk_speed_ceiling(estimate, asked->gpu_rate, asked->ram_rate, true);
    if (full > 0)
        json_object_update_new(json, json_pack("{sfsf}", "max_tok_s", empty, "max_tok_s_full", full));
    if (load->expert_layers)
        json_object_set_new(json, "moe_run",
                            json_pack("{soso}", "always_used_mib", mib_json(mib(load->always_used)), "token_mib",
                                      mib_json(mib(load->expert_bytes_a_token))));
    return json;
}
