/* The pre-tokenizers that GGUF files name. Where llama.cpp departs from a publisher's pattern, these follow llama.cpp,
 * whose reading of a name is the only definition that the format has. */
#include "model/vocab_load.h"

#define CONTRACTION "(?:'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL]))"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define SYMBOLS(trailing) "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n" trailing "]*" SPACES
#define GPT4(digits) CONTRACTION "|" LEAD "\\p{L}+|\\p{N}" digits SYMBOLS("")

/* Letters and marks, less `excluded`. PCRE2 has no set difference, and a look-ahead would use stack for each letter. */
#define LETTER_BUT(excluded) "[^" excluded "\\p{N}\\p{P}\\p{S}\\p{Z}\\p{C}]"
#define CASED_WORD(upper, lower, suffix) LEAD upper "*" lower "+" suffix "|" LEAD upper "+" lower "*" suffix
#define ASCII_CASED_WORD(suffix) CASED_WORD(LETTER_BUT("a-z"), LETTER_BUT("A-Z"), suffix)

#define IDEOGRAPHS                                                                                                     \
    "\\x{3400}-\\x{4DBF}\\x{4E00}-\\x{9FFF}\\x{F900}-\\x{FAFF}\\x{20000}-\\x{2A6DF}\\x{2A700}-\\x{2EBEF}"              \
    "\\x{2F800}-\\x{2FA1F}"
#define HAN                                                                                                            \
    IDEOGRAPHS "\\x{2E80}-\\x{2E99}\\x{2E9B}-\\x{2EF3}\\x{2F00}-\\x{2FD5}\\x{3005}\\x{3007}\\x{3021}-\\x{3029}"        \
               "\\x{3038}-\\x{303B}\\x{16FE2}\\x{16FE3}\\x{16FF0}\\x{16FF1}\\x{2EBF0}-\\x{2EE5D}\\x{30000}-\\x{323AF}"

/* DeepSeek's letters are the cased ones, less some later additions to Unicode and the mathematical alphabets. */
static const char deepseek_letters[] =
    "\\s?[^\\x{560}-\\x{588}\\x{10C7}-\\x{10FF}\\x{1C80}-\\x{1C8F}\\x{2D00}-\\x{2D2D}\\x{A790}-\\x{A7FA}"
    "\\x{AB30}-\\x{AB68}\\x{10570}-\\x{105BC}\\x{10D40}-\\x{10D8F}\\x{16E40}-\\x{1DFFF}\\P{L&}]+";
#define DEEPSEEK_ASIAN "[^\\s\\x{0}-\\x{7FF}\\x{9FA6}-\\x{ABFF}\\x{E000}-\\x{10FFFF}]+"

const char gk_gpt2_pattern[] = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
const char gk_kimi_pattern[] = "[" HAN "]+|" CASED_WORD(LETTER_BUT(HAN "\\p{Ll}"), LETTER_BUT(HAN "\\p{Lu}\\p{Lt}"),
                                                        "(?i:'s|'t|'re|'ve|'m|'ll|'d)?") "|\\p{N}{1,3}" SYMBOLS("");

enum { WHOLE_WORDS = 1, ADD_BOS = 2, METASPACE = 4 };

static const struct {
    const char *names; /* each between spaces */
    int traits;
    const char *patterns[6];
} families[] = {
    {" default ", 0, {"[\\p{P}$+<=>^~|]+", gk_gpt2_pattern, "\\p{N}+", "[0-9]{3}"}},
    {" gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat a.x-4.0 mellum ", 0, {gk_gpt2_pattern}},
    {" starcoder refact command-r smollm codeshell exaone minerva-7b mellum2 ", 0, {"\\p{N}", gk_gpt2_pattern}},
    {" falcon ", 0, {"[\\p{P}$+<=>^~|`]+", gk_gpt2_pattern, "[0-9]{3}"}},
    {" llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 lfm2 ", WHOLE_WORDS | ADD_BOS, {GPT4("{1,3}")}},
    {" dbrx smaug-bpe chatglm-bpe ", 0, {GPT4("{1,3}")}},
    {" glm4 glm5 ", WHOLE_WORDS, {GPT4("{1,3}")}},
    {" qwen2 deepseek-r1-qwen megrez kormo stablelm2 hunyuan solar-open grok-2 ", 0, {GPT4("")}},
    {" qwen35 ", 0, {CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*" SPACES}},
    {" gpt-4o llama4 kanana2 minimax-m2 ", 0, {ASCII_CASED_WORD(CONTRACTION "?") "|\\p{N}{1,3}" SYMBOLS("/")}},
    {" tekken pixtral ", WHOLE_WORDS | ADD_BOS, {ASCII_CASED_WORD("") "|\\p{N}" SYMBOLS("/")}},
    {" kimi-k2 ", 0, {"[" IDEOGRAPHS "]+|" LEAD "[^" IDEOGRAPHS "\\P{L}]+" CONTRACTION "?|\\p{N}{1,3}" SYMBOLS("")}},
    {" deepseek-coder ", 0, {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_ASIAN, "\\p{N}"}},
    {" deepseek-llm ",
     0,
     {"[\\r\\n]", deepseek_letters,
      "\\s?[!-/:-~\\x{FF01}-\\x{FF0F}\\x{FF1A}-\\x{FF5E}\\x{2018}-\\x{201F}\\x{3001}\\x{3002}]+", "(?<!\\s)\\s++\\z",
      DEEPSEEK_ASIAN, "\\p{N}+"}},
    {" deepseek-v3 hunyuan-dense joyai-llm ",
     0,
     {"\\p{N}{1,3}", "[\\x{4E00}-\\x{9FA5}\\x{3040}-\\x{30FF}]+",
      "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*" SPACES}},
    {" gemma4 ", METASPACE | ADD_BOS, {"[^\\n]+|\\n+"}},
};

static bool names_hold(const char *names, gk_str name) {
    for (const char *space = names; space[1]; space = strchr(space + 1, ' '))
        if (gk_str_equal(name, (gk_str){space + 1, strcspn(space + 1, " ")}))
            return true;
    return false;
}

bool gk_vocab_use_named_splits(gk_vocab *vocab, gk_str name, gk_error *err) {
    for (size_t i = 0; i < GK_COUNT(families); i++) {
        if (!names_hold(families[i].names, name))
            continue;
        for (size_t n = 0; n < GK_COUNT(families[i].patterns) && families[i].patterns[n]; n++)
            vocab->splits[vocab->split_count++].pattern = families[i].patterns[n];
        vocab->whole_words = families[i].traits & WHOLE_WORDS;
        vocab->add_bos = families[i].traits & ADD_BOS;
        vocab->whole_newlines = vocab->byte_fallback = families[i].traits & METASPACE;
        vocab->spelling = families[i].traits & METASPACE ? GK_SPELL_METASPACE : GK_SPELL_BYTE_LEVEL;
        return true;
    }
    return gk_fail(err, GK_UNSUPPORTED, GK_VOCAB_UNSUPPORTED, "the pre-tokenizer '%.*s' is not supported",
                   GK_STR_ARG(name));
}
