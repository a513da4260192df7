#compdef vram-estimate
_ggufkit_models() {
    local -a models=(${(f)"$(gguf-fetch --list 2>/dev/null | awk -F '\t' '{ print $NF }')"})
    _alternative 'files:file:_files' 'models:cached model:compadd -a models'
}
_vram-estimate() {
    _arguments -S \
        '*-m[a model or a repository]:model:_ggufkit_models' \
        '*--model=[a model or a repository]:model:_ggufkit_models' \
        '*-hf[a model or a repository]:model:_ggufkit_models' \
        '*--hf-repo=[a model or a repository]:model:_ggufkit_models' \
        '-c[tokens of context (8192); 0 is the model'\''s own]:value: ' \
        '--ctx-size=[tokens of context (8192); 0 is the model'\''s own]:value: ' \
        '-ngl[layers on the cards (all)]:value:(all)' \
        '--gpu-layers=[layers on the cards (all)]:value:(all)' \
        '--n-gpu-layers=[layers on the cards (all)]:value:(all)' \
        '-ncmoe[keep the first N layers'\'' experts in RAM]:value: ' \
        '--n-cpu-moe=[keep the first N layers'\'' experts in RAM]:value: ' \
        '-cmoe[keep all experts in RAM]' \
        '--cpu-moe[keep all experts in RAM]' \
        '*-ot[put these tensors on CPU, CUDA0...]:value: ' \
        '*--override-tensor=[put these tensors on CPU, CUDA0...]:value: ' \
        '-ts[each card'\''s share of the layers]:value: ' \
        '--tensor-split=[each card'\''s share of the layers]:value: ' \
        '-ctk[the type of cached keys (f16)]:value:(f16 q8_0 q4_0 )' \
        '--cache-type-k=[the type of cached keys (f16)]:value:(f16 q8_0 q4_0 )' \
        '-ctv[the type of cached values (f16)]:value:(f16 q8_0 q4_0 )' \
        '--cache-type-v=[the type of cached values (f16)]:value:(f16 q8_0 q4_0 )' \
        '-fa[flash attention (on)]:value:(on off auto)' \
        '--flash-attn=[flash attention (on)]:value:(on off auto)' \
        '-b[tokens in a batch (2048)]:value: ' \
        '--batch-size=[tokens in a batch (2048)]:value: ' \
        '-ub[tokens in one pass (512)]:value: ' \
        '--ubatch-size=[tokens in one pass (512)]:value: ' \
        '-np[the server'\''s slots (1)]:value:(auto)' \
        '--parallel=[the server'\''s slots (1)]:value:(auto)' \
        '-kvu[the slots share one cache]' \
        '--kv-unified[the slots share one cache]' \
        '-no-kvu[each slot has its own]' \
        '--no-kv-unified[each slot has its own]' \
        '-nkvo[keep the cache in RAM]' \
        '--no-kv-offload[keep the cache in RAM]' \
        '--swa-full[sliding-window layers cache the whole context]' \
        '-mm[add a multimodal projector]:file:_files' \
        '--mmproj=[add a multimodal projector]:file:_files' \
        '-md[add a draft model]:file:_files' \
        '--model-draft=[add a draft model]:file:_files' \
        '--fit=[find the best placement on these cards]:value:(auto)' \
        '--ram=[the host'\''s memory (this machine'\''s)]:value: ' \
        '--unified[the card and the host share one pool]' \
        '--gpu-bandwidth=[for a ceiling on speed, such as 1008GB/s]:value: ' \
        '--ram-bandwidth=[the same for the host]:value: ' \
        '--args[print llama.cpp'\''s flags for one model]' \
        '--best[print the best model that fits]' \
        '--sweep[show context against layers]' \
        '--sweep-by=[or against the cache type]:value:(layers cache)' \
        '--formula=[give that formula'\''s figure instead]:value: ' \
        '--json[print one JSON object a line]' \
        '--offline[use only what is on this machine]' \
        '-h[show this help]' \
        '--help[show this help]' \
        '--version[show the version]' \
        '--completions=[print completions for a shell]:value:(bash zsh fish)' \
        '*:model:_ggufkit_models'
}
if [[ $funcstack[1] == _vram-estimate ]]; then _vram-estimate "$@"; else compdef _vram-estimate vram-estimate; fi
