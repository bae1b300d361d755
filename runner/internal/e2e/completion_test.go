package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// tabs has, for each shell, a script that prints what Tab offers after the words of its first argument.
var tabs = map[string]string{
	"bash": `source <(tfrun completion bash); read -ra COMP_WORDS <<<"$1"; [[ $1 == *' ' ]] && COMP_WORDS+=("")
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _tfrun; printf '%s\n' "${COMPREPLY[@]}"`,
	// zsh completes only in its line editor, so the functions that would reach that are stand-ins.
	"zsh": `compdef() { :; }; compadd() { print -l -- ${(P)2}; }; source <(tfrun completion zsh)
		words=("${(@s: :)1}"); CURRENT=$#words; _tfrun`,
	"fish": `tfrun completion fish | source; complete -C $argv[2]`,
}

func TestCompletion(t *testing.T) {
	for shell, script := range tabs {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				testhost.Unavailable(t, shell+" is not installed")
			}
			f := onProcess(t)
			f.must(os.Symlink(f.binary, f.path("bin/tfrun")))
			f.up(0, job("mnist", role("PS", 1, "true"), role("Worker", 2, "true")))
			for line, want := range map[string]string{
				"tfrun su":                          "suspend",
				"tfrun logs -f ":                    "mnist",
				"tfrun logs mnist w":                "worker-0 worker-1",
				"tfrun up job.yaml --restart":       "--restart-gang",
				"tfrun --state-dir state up --pull": "--pull",
				"tfrun up --pull ":                  "always missing never",
			} {
				offered := f.launch(f.prepare(shell, "-c", script, shell, line)).exits(0).stdout
				f.equal(line, strings.Join(strings.Fields(offered), " "), want)
			}
		})
	}
}

func TestUnknownWordsGetASuggestion(t *testing.T) {
	f := onProcess(t)
	f.up(0, job("mnist", role("Worker", 1, "true")))
	for line, want := range map[string]string{"stauts mnist": "status", "status mnsit": "mnist", "logs mnist wroker-0": "worker-0", "logs mnist --folow": "--follow"} {
		f.contains(f.run(2, strings.Fields(line)...).stderr, "did you mean "+want+"?")
	}
}

func TestEveryCommandHasAnExampleAndAPlaceInTheManual(t *testing.T) {
	f := onProcess(t)
	manual, commands := f.ok("man"), strings.Fields(f.ok("__complete", ""))
	if len(commands) < 20 {
		f.Fatalf("the commands are %v", commands)
	}
	for _, command := range commands {
		f.matches(f.ok(command, "--help"), `Example.*tfrun `+command)
		f.contains(manual, `.SS \&tfrun `+command)
	}
}
