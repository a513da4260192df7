#compdef moe-run
_ggufkit_models() {
    local -a models=(${(f)"$(gguf-fetch --list 2>/dev/null | awk -F '\t' '{ print $NF }')"})
    _alternative 'files:file:_files' 'models:cached model:compadd -a models'
}
_moe-run() {
    _arguments -S \
        '*-m[the model, as llama.cpp names it]:model:_ggufkit_models' \
        '*--model=[the model, as llama.cpp names it]:model:_ggufkit_models' \
        '*-hf[the model, as llama.cpp names it]:model:_ggufkit_models' \
        '*--hf-repo=[the model, as llama.cpp names it]:model:_ggufkit_models' \
        '-p[the prompt; standard input is appended]:value: ' \
        '--prompt=[the prompt; standard input is appended]:value: ' \
        '-f[read the prompt from a file]:file:_files' \
        '--file=[read the prompt from a file]:file:_files' \
        '-sys[the system prompt]:value: ' \
        '--system=[the system prompt]:value: ' \
        '--system-prompt=[the system prompt]:value: ' \
        '-sysf[read the system prompt from a file]:file:_files' \
        '--system-file=[read the system prompt from a file]:file:_files' \
        '--system-prompt-file=[read the system prompt from a file]:file:_files' \
        '--raw[use no chat template, and obey control tokens]' \
        '--no-stdin[leave standard input alone]' \
        '--prompt-cache=[keep the context of the prompt'\''s fixed start for later runs]:file:_files' \
        '-n[generate at most N tokens]:value: ' \
        '--predict=[generate at most N tokens]:value: ' \
        '--n-predict=[generate at most N tokens]:value: ' \
        '-c[the context in tokens (the model'\''s own)]:value: ' \
        '--ctx-size=[the context in tokens (the model'\''s own)]:value: ' \
        '*-r[end before this text; may be repeated]:value: ' \
        '*--stop=[end before this text; may be repeated]:value: ' \
        '*--reverse-prompt=[end before this text; may be repeated]:value: ' \
        '-rea[let the model think first, on standard error]:value:(auto on off)' \
        '--reasoning=[let the model think first, on standard error]:value:(auto on off)' \
        '-j[answer with JSON that fits this schema]:value: ' \
        '--json-schema=[answer with JSON that fits this schema]:value: ' \
        '-jf[read that schema from a file]:file:_files' \
        '--json-schema-file=[read that schema from a file]:file:_files' \
        '--ignore-eos[never let the model end the reply]' \
        '--temp=[0 takes the likeliest token (0.8)]:value: ' \
        '--temperature=[0 takes the likeliest token (0.8)]:value: ' \
        '--top-k=[keep the N likeliest; 0 keeps all (40)]:value: ' \
        '--top-p=[keep the likeliest that add up to P (0.95)]:value: ' \
        '--min-p=[drop those under P times the likeliest (0.05)]:value: ' \
        '--repeat-penalty=[divide a recent token'\''s logit by X (1)]:value: ' \
        '--presence-penalty=[take X from a recent token'\''s logit (0)]:value: ' \
        '--frequency-penalty=[the same for each time it appears (0)]:value: ' \
        '--repeat-last-n=[how many tokens are recent; -1 is all (64)]:value: ' \
        '-s[repeat a run; -1 draws a new seed]:value: ' \
        '--seed=[repeat a run; -1 draws a new seed]:value: ' \
        '-t[threads (one for each physical core)]:value: ' \
        '--threads=[threads (one for each physical core)]:value: ' \
        '--ram=[memory for weights and activations (most of what is free)]:value: ' \
        '-ctk[the type of the context'\''s keys and values]:value:(f16 q8_0)' \
        '--cache-type-k=[the type of the context'\''s keys and values]:value:(f16 q8_0)' \
        '-ctv[the type of the context'\''s keys and values]:value:(f16 q8_0)' \
        '--cache-type-v=[the type of the context'\''s keys and values]:value:(f16 q8_0)' \
        '--no-disk[write no file, so cache nothing]' \
        '-dio[keep weights out of the page cache]' \
        '--direct-io[keep weights out of the page cache]' \
        '--no-look-ahead[load no expert before the router has chosen it]' \
        '--profile=[keep a separate history of the experts used]:value: ' \
        '--max-fetch=[ask before a run that would fetch more (50G)]:value: ' \
        '--limit-rate=[fetch at most this much a second]:value: ' \
        '--connections=[use N connections (as many as help)]:value: ' \
        '--offline[use only what is on this machine]' \
        '--json[print one JSON object with the text and the figures]' \
        '--stats[show speeds, hit rates and waiting on standard error]' \
        '--trace=[write each layer'\''s chosen experts to a file]:file:_files' \
        '-q[show no progress, notices or reasoning]' \
        '--quiet[show no progress, notices or reasoning]' \
        '--tokenize[print the token ids of the prompt]' \
        '--perplexity=[score a text, in chunks of -c tokens (512)]:file:_files' \
        '--chunks=[score only the first N chunks]:value: ' \
        '--logits=[write F32 logits for each scored position]:file:_files' \
        '--bench[time a prompt of P tokens, then G more, for S sequences (512,64,1)]' \
        '--serve[serve the models over an OpenAI-compatible API]' \
        '--host=[the address; any but loopback needs a key (127.0.0.1)]:value: ' \
        '--port=[the port; 0 takes any that is free (7860)]:value: ' \
        '--api-key-file=[keys that clients must send, one a line]:file:_files' \
        '*--allow=[let clients load the models that match; may be repeated]:value: ' \
        '*--allow-origin=[let web pages from there use the server; may be repeated]:value: ' \
        '-np[replies in progress for each model (16)]:value: ' \
        '--parallel=[replies in progress for each model (16)]:value: ' \
        '--max-queue=[replies that may wait for each model (128)]:value: ' \
        '--max-connections=[connections at once (256)]:value: ' \
        '--timeout=[close a connection that is idle this long (60)]:value: ' \
        '--idle-unload=[unload a model that is idle this long (never)]:value: ' \
        '--keep-tasks=[keep a finished load'\''s task this long (3600)]:value: ' \
        '--context-cache=[contexts that each model keeps for reuse (1/16 of memory)]:value: ' \
        '-h[show this help]' \
        '--help[show this help]' \
        '--version[show the version]' \
        '--completions=[print completions for a shell]:value:(bash zsh fish)' \
        '*:model:_ggufkit_models'
}
if [[ $funcstack[1] == _moe-run ]]; then _moe-run "$@"; else compdef _moe-run moe-run; fi
