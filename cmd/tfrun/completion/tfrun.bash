# shellcheck shell=bash
# Completion for tfrun. Load it with: source <(tfrun completion bash)
_tfrun() {
	local candidate
	COMPREPLY=()
	while IFS= read -r candidate; do
		COMPREPLY+=("$candidate")
	done < <("${COMP_WORDS[0]}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _tfrun tfrun
