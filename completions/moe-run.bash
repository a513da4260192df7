# Needs bash-completion.
_moe-run() {
    local cur prev words cword split
    _init_completion -s -n :@ || return
    case $prev in
    -p | --prompt) return ;;
    -f | --file) _filedir; return ;;
    -sys | --system | --system-prompt) return ;;
    -sysf | --system-file | --system-prompt-file) _filedir; return ;;
    --prompt-cache) _filedir; return ;;
    -n | --predict | --n-predict) return ;;
    -c | --ctx-size) return ;;
    -r | --stop | --reverse-prompt) return ;;
    -rea | --reasoning) mapfile -t COMPREPLY < <(compgen -W 'auto on off' -- "$cur"); return ;;
    -j | --json-schema) return ;;
    -jf | --json-schema-file) _filedir; return ;;
    --temp | --temperature) return ;;
    --top-k) return ;;
    --top-p) return ;;
    --min-p) return ;;
    --repeat-penalty) return ;;
    --presence-penalty) return ;;
    --frequency-penalty) return ;;
    --repeat-last-n) return ;;
    -s | --seed) return ;;
    -t | --threads) return ;;
    --ram) return ;;
    -ctk | --cache-type-k | -ctv | --cache-type-v) mapfile -t COMPREPLY < <(compgen -W 'f16 q8_0' -- "$cur"); return ;;
    --profile) return ;;
    --max-fetch) return ;;
    --limit-rate) return ;;
    --connections) return ;;
    --trace) _filedir; return ;;
    --perplexity) _filedir; return ;;
    --chunks) return ;;
    --logits) _filedir; return ;;
    --host) return ;;
    --port) return ;;
    --api-key-file) _filedir; return ;;
    --allow) return ;;
    --allow-origin) return ;;
    -np | --parallel) return ;;
    --max-queue) return ;;
    --max-connections) return ;;
    --timeout) return ;;
    --idle-unload) return ;;
    --keep-tasks) return ;;
    --context-cache) return ;;
    --completions) mapfile -t COMPREPLY < <(compgen -W 'bash zsh fish' -- "$cur"); return ;;
    esac
    if [[ $cur == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W '
            -m --model -hf --hf-repo
            -p --prompt
            -f --file
            -sys --system --system-prompt
            -sysf --system-file --system-prompt-file
            --raw
            --no-stdin
            --prompt-cache
            -n --predict --n-predict
            -c --ctx-size
            -r --stop --reverse-prompt
            -rea --reasoning
            -j --json-schema
            -jf --json-schema-file
            --ignore-eos
            --temp --temperature
            --top-k
            --top-p
            --min-p
            --repeat-penalty
            --presence-penalty
            --frequency-penalty
            --repeat-last-n
            -s --seed
            -t --threads
            --ram
            -ctk --cache-type-k -ctv --cache-type-v
            --no-disk
            -dio --direct-io
            --no-look-ahead
            --profile
            --max-fetch
            --limit-rate
            --connections
            --offline
            --json
            --stats
            --trace
            -q --quiet
            --tokenize
            --perplexity
            --chunks
            --logits
            --bench
            --serve
            --host
            --port
            --api-key-file
            --allow
            --allow-origin
            -np --parallel
            --max-queue
            --max-connections
            --timeout
            --idle-unload
            --keep-tasks
            --context-cache
            -h --help
            --version
            --completions' -- "$cur")
        return
    fi
    _filedir
    compopt -o filenames
    local model typed=${cur//\\/} end=${2//\\/}
    while IFS= read -r model; do
        [[ $model != "$typed"* ]] || COMPREPLY+=("$model")
    done < <(gguf-fetch --list 2>/dev/null | awk -F '\t' '{ print $NF }')
    COMPREPLY=("${COMPREPLY[@]#"${typed%"$end"}"}")
}
complete -F _moe-run moe-run
