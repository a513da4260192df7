# Needs bash-completion.
_vram-estimate() {
    local cur prev words cword split
    _init_completion -s -n :@ || return
    case $prev in
    -c | --ctx-size) return ;;
    -ngl | --gpu-layers | --n-gpu-layers) mapfile -t COMPREPLY < <(compgen -W 'all' -- "$cur"); return ;;
    -ncmoe | --n-cpu-moe) return ;;
    -ot | --override-tensor) return ;;
    -ts | --tensor-split) return ;;
    -ctk | --cache-type-k) mapfile -t COMPREPLY < <(compgen -W 'f16 q8_0 q4_0 ' -- "$cur"); return ;;
    -ctv | --cache-type-v) mapfile -t COMPREPLY < <(compgen -W 'f16 q8_0 q4_0 ' -- "$cur"); return ;;
    -fa | --flash-attn) mapfile -t COMPREPLY < <(compgen -W 'on off auto' -- "$cur"); return ;;
    -b | --batch-size) return ;;
    -ub | --ubatch-size) return ;;
    -np | --parallel) mapfile -t COMPREPLY < <(compgen -W 'auto' -- "$cur"); return ;;
    -mm | --mmproj) _filedir; return ;;
    -md | --model-draft) _filedir; return ;;
    --fit) mapfile -t COMPREPLY < <(compgen -W 'auto' -- "$cur"); return ;;
    --ram) return ;;
    --gpu-bandwidth) return ;;
    --ram-bandwidth) return ;;
    --sweep-by) mapfile -t COMPREPLY < <(compgen -W 'layers cache' -- "$cur"); return ;;
    --formula) return ;;
    --completions) mapfile -t COMPREPLY < <(compgen -W 'bash zsh fish' -- "$cur"); return ;;
    esac
    if [[ $cur == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W '
            -m --model -hf --hf-repo
            -c --ctx-size
            -ngl --gpu-layers --n-gpu-layers
            -ncmoe --n-cpu-moe
            -cmoe --cpu-moe
            -ot --override-tensor
            -ts --tensor-split
            -ctk --cache-type-k
            -ctv --cache-type-v
            -fa --flash-attn
            -b --batch-size
            -ub --ubatch-size
            -np --parallel
            -kvu --kv-unified
            -no-kvu --no-kv-unified
            -nkvo --no-kv-offload
            --swa-full
            -mm --mmproj
            -md --model-draft
            --fit
            --ram
            --unified
            --gpu-bandwidth
            --ram-bandwidth
            --args
            --best
            --sweep
            --sweep-by
            --formula
            --json
            --offline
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
complete -F _vram-estimate vram-estimate
