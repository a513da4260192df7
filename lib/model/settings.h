/* Hyperparameters of either file format behind one set of checked getters.
 *
 * Rules say which keys count. They are words, and a later one overrides an earlier:
 *     key          is taken from the file
 *     key=value    is taken from the file, and has this value where the file is silent
 *     key:=value   has this value, whatever the file says
 *     key==value   is refused, for running, if the file gives it another value
 * A value is JSON without spaces, or a bare word.
 *
 * A getter's `keys` are words too: the GGUF key without its architecture, then those of config.json. The first that is
 * set counts. A bad value gives 0 and fails the settings, so that a caller can read on and check once. */
#ifndef GK_MODEL_SETTINGS_H
#define GK_MODEL_SETTINGS_H

#include "base/json.h"
#include "model/shape.h"

typedef struct {
    json_t *values;
    gk_shape *shape;
    gk_error *err;
    bool failed;
} gk_settings;

/* Finds the architecture, and fills in the shape's `arch`, `name`, `checkpoint` and `refusal`. */
bool gk_settings_open(gk_settings *settings, const gk_model *model, gk_shape *shape, gk_error *err);
void gk_settings_close(gk_settings *settings);

/* Of words that start with GGUF's, the first that a file of this format would use. */
gk_str gk_word_for(const gk_shape *shape, const char *words);

/* The first failure stays, and so does the first refusal before it. */
void gk_settings_fail(gk_settings *settings, gk_code code, const char *format, ...) GK_PRINTF(3, 4);
void gk_settings_refuse(gk_settings *settings, const char *format, ...) GK_PRINTF(2, 3);

/* NULL if none is set; JSON's null is not set. */
const json_t *gk_setting_value(const gk_settings *settings, const char *keys);
/* Whether the rules name this key, set or not. */
bool gk_setting_counts(const gk_settings *settings, const char *key);
uint32_t gk_setting_count(gk_settings *settings, const char *keys, uint32_t fallback, uint32_t limit);
/* The same, of a value that may be an array with an element for each layer, or be overridden for one. */
uint32_t gk_setting_at(gk_settings *settings, const char *keys, uint32_t layer, uint32_t fallback, uint32_t limit);
double gk_setting_real(gk_settings *settings, const char *keys, double fallback); /* never negative */
bool gk_setting_flag(gk_settings *settings, const char *keys, bool fallback);
/* Gives `value`. In a known architecture, 0 is a failure that names the key. */
uint32_t gk_setting_needed(gk_settings *settings, const char *keys, uint32_t value);

#endif
