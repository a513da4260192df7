/* vram-estimate: llama.cpp's memory for a model, from its header alone. */
#include "tool.h"

#include "source/reference.h"

#include <stdarg.h>

/* Each text is said once, however many quantisations it is true of. */
static void GK_PRINTF(2, 3) note(gk_buf *said, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = gk_vformat(format, arguments);
    va_end(arguments);
    if (!gk_str_has(gk_buf_view(said), text)) {
        gk_buf_text(said, text);
        gk_print_notice(PROGRAM, text);
    }
    free(text);
}

static void point_out(gk_buf *said, const answer *model) {
    const gk_shape *shape = &model->load.shape;
    const gk_setup *setup = &model->fit.setup;
    uint32_t context = setup->context / (setup->unified_cache ? 1 : setup->slots);
    if (shape->trained_context && context > shape->trained_context)
        note(said, "a context of %u is above the model's own, %u", context, shape->trained_context);
    if (!shape->arch)
        note(said, "the architecture '%s' is unknown, so the context figure is an upper bound", shape->name);
    if (shape->checkpoint)
        note(said, "llama.cpp does not load safetensors, so only weights and context are counted");
    if (setup->ubatch > setup->batch)
        note(said, "llama.cpp lowers -ub %u to -b, which is %u", setup->ubatch, setup->batch);
}

static int report_no_fit(const request *asked, const answer *model) {
    const gk_fit *fit = &model->fit;
    gk_buf text = {0};
    gk_buf_printf(&text, "nothing fits; the nearest is %s", model->reference);
    if (!model->load.shape.checkpoint) {
        gk_buf_text(&text, " with ");
        add_placement(&text, model);
    }
    gk_buf_text(&text, ", which needs ");
    if (fit->gpu_short)
        gk_buf_printf(&text, "%s more %s%s", gk_size_label(fit->gpu_short).text,
                      asked->machine.one_pool ? "memory" : "GPU memory", fit->ram_short ? " and " : "");
    if (fit->ram_short)
        gk_buf_printf(&text, "%s more RAM than %s", gk_size_label(fit->ram_short).text,
                      gk_size_label(asked->machine.ram).text);
    if (model->largest_context)
        gk_buf_printf(&text, "; it fits with -c %u", model->largest_context);
    gk_error err;
    gk_error_set(&err, GK_NO_FIT,
                 model->largest_context ? "a shorter context, or -ctk q8_0 -ctv q8_0"
                 : fit->ram_short       ? "a smaller quantisation, --ram for another machine, or moe-run"
                                        : "a smaller model or quantisation",
                 "%s", text.data);
    gk_buf_free(&text);
    return gk_report(PROGRAM, &err);
}

/* The best that fits, or else the nearest. A checkpoint is chosen only where there is no GGUF. */
static const answer *choose(const answer *models, size_t count) {
    const answer *best = models;
    for (const answer *each = models + 1; each < models + count; each++) {
        const gk_fit *fit = &each->fit;
        bool better;
        if (!fit->verdict || !best->fit.verdict)
            better = fit->gpu_short + fit->ram_short < best->fit.gpu_short + best->fit.ram_short;
        else if (each->load.shape.checkpoint != best->load.shape.checkpoint)
            better = best->load.shape.checkpoint;
        else
            better = gk_fit_better(&each->load, fit, &best->load, &best->fit);
        best = better ? each : best;
    }
    return best;
}

static void print_reference(const char *reference) {
    gk_buf line = {0};
    gk_buf_escaped(&line, gk_str_of(reference));
    puts(line.data);
    gk_buf_free(&line);
}

static int print_answers(const request *asked, const answer *models, size_t count) {
    const answer *best = choose(models, count);
    if (asked->args && best->load.shape.checkpoint) {
        gk_error err;
        gk_error_set(&err, GK_UNSUPPORTED, "name a GGUF file", "%s: llama.cpp takes no safetensors", best->reference);
        return gk_report(PROGRAM, &err);
    }
    if (asked->sweep) {
        print_sweep(asked, best);
        return 0;
    }
    if (asked->args || asked->best) {
        if (!best->fit.verdict)
            return report_no_fit(asked, best);
        if (asked->args)
            print_args(asked, best);
        else if (asked->json)
            gk_json_print(answer_json(asked, best), stdout);
        else
            print_reference(best->reference);
    } else if (asked->json) {
        for (size_t i = 0; i < count; i++)
            gk_json_print(answer_json(asked, &models[i]), stdout);
    } else if (count == 1 && gk_terminal_of(stdout).is_terminal) {
        print_screen(asked, best);
    } else {
        print_table(asked, models, count, best);
    }
    fflush(stdout);
    return best->fit.verdict ? 0 : report_no_fit(asked, best);
}

/* Reports the failures and takes them off the list. Gives their exit status. */
static int drop_failures(answers *list) {
    int status = 0;
    size_t kept = 0;
    for (answer *each = list->items; each < list->items + list->count; each++) {
        if (!each->err.code) {
            list->items[kept++] = *each;
            continue;
        }
        int own = gk_report(PROGRAM, &each->err);
        status = status ? GK_MIN(status, own) : own;
        gk_load_free(&each->load);
        free(each->reference);
    }
    list->count = kept;
    return status;
}

static int estimate_all(gk_store *store, const request *asked, const gk_reference_list *references) {
    bool one = asked->args || asked->sweep;
    gk_error err;
    if (references->count == 0 || (one && references->count > 1)) {
        gk_error_set(&err, GK_USAGE, references->count ? "choose one with --best" : "check the command before it",
                     references->count ? "--args and --sweep take one model" : "standard input names no model");
        return gk_report(PROGRAM, &err);
    }
    answers list = gather(store, asked, references->items, references->count, one);
    int failure = drop_failures(&list), status = 0;
    gk_buf said = {0};
    for (size_t i = 0; i < list.count; i++)
        point_out(&said, &list.items[i]);
    if (list.count > 0)
        status = print_answers(asked, list.items, list.count);
    gk_buf_free(&said);
    answers_free(&list);
    return failure ? failure : status;
}

static bool read_companions(gk_store *store, request *asked, gk_load *draft, gk_error *err) {
    if (asked->projector) {
        gk_model *model = gk_model_open(store, asked->projector, err);
        bool read = model && gk_projector_read(model, &asked->setup.projector, err);
        gk_model_close(model);
        if (!read)
            return gk_fail_in(err, "--mmproj");
    }
    if (asked->draft) {
        gk_model *model = gk_model_open(store, asked->draft, err);
        bool read = model && gk_load_read(model, &(gk_overrides){0}, draft, err);
        gk_model_close(model);
        if (!read)
            return gk_fail_in(err, "--model-draft");
        asked->setup.draft = draft;
    }
    return true;
}

int main(int argc, char **argv) {
    static request asked;
    static gk_load draft;
    static gk_reference_list references;
    read_request(argc, argv, &asked);
    gk_error err;
    gk_store_options settings = {.offline = asked.offline, .notice = gk_print_notice, .user = PROGRAM};
    gk_store *store = gk_store_open(&settings, &err);
    bool ready =
        store &&
        gk_reference_list_add(&references, (char *const *)asked.references.items, asked.references.count, &err) &&
        read_companions(store, &asked, &draft, &err);
    int status = ready ? estimate_all(store, &asked, &references) : gk_report(PROGRAM, &err);
    if (store)
        gk_store_close(store);
    gk_overrides_free(&asked.overrides);
    return gk_flush_output(&err) ? status : gk_report(PROGRAM, &err);
}
