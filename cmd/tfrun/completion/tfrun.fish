# Completion for tfrun. Load it with: tfrun completion fish | source
function __tfrun_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l program $words[1]
    set -e words[1]
    set -l candidates ($program __complete $words "$typed" 2>/dev/null)
    if set -q candidates[1]
        printf '%s\n' $candidates
    else
        __fish_complete_path "$typed"
    end
end
complete -c tfrun -f -a '(__tfrun_complete)'
