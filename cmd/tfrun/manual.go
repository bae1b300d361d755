package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

const exitStatuses = `0	The job succeeded, or the command worked.
1	The job failed.
2	A bad manifest, file, usage or JOB.
3	The job can never fit.
4	A fault of the engine, an image, a node, the store or tfrun.
5	A replay had another outcome than the cluster.
75	--queue-timeout passed.
124	--timeout passed.
130	The run was cancelled.`

// roff keeps text from being read as commands. The empty character before it guards a leading dot.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "\n\n", "\n.PP\n\\&").Replace(text)
}

// manual is the man page, made from the same commands and flags as --help.
func manual(program *cli.App) string {
	var page strings.Builder
	entry := func(line string) {
		term, meaning, _ := strings.Cut(strings.TrimSpace(line), "\t")
		fmt.Fprintf(&page, ".TP\n\\fB%s\\fR\n%s\n", roff(term), roff(meaning))
	}
	fmt.Fprintf(&page, ".TH TFRUN 1 \"\" \"tfrun %s\"\n.SH NAME\ntfrun \\- %s\n", version, program.Usage)
	fmt.Fprintf(&page, ".SH SYNOPSIS\n.B tfrun\nCOMMAND [flags] [arguments]\n.SH DESCRIPTION\n%s\n", roff(program.Description))
	entry(describeFlag(stateDirFlag()))

	page.WriteString(".SH COMMANDS\n")
	for _, c := range program.Commands {
		if c.Name == "help" {
			continue
		}
		fmt.Fprintf(&page, ".SS %s\n%s\n", roff(strings.TrimSpace("tfrun "+c.Name+" "+c.ArgsUsage)), roff(c.Usage+".\n\n"+c.Description))
		for _, flag := range c.Flags {
			if name := flag.Names()[0]; name != "help" && name != "state-dir" {
				entry(describeFlag(flag))
			}
		}
	}
	page.WriteString(".SH EXIT STATUS\n")
	for line := range strings.Lines(exitStatuses) {
		entry(line)
	}
	return page.String()
}
