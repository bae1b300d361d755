#compdef tfrun
# Completion for tfrun. Load it with: source <(tfrun completion zsh)
_tfrun() {
	local -a candidates
	candidates=(${(f)"$("${words[1]}" __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	compadd -a candidates || _files
}
if [[ ${funcstack[1]} == _tfrun ]]; then
	_tfrun "$@"
else
	compdef _tfrun tfrun
fi
