package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/runner"
)

// split tells flags, with their values, from the other arguments. Open is a last flag that still lacks its value.
func split(commands []*cli.Command, args []string) (flags, positional []string, open string) {
	takesValue := map[string]bool{}
	for _, command := range commands {
		for _, flag := range command.Flags {
			for _, name := range flag.Names() {
				takesValue[name] = flag.(cli.DocGenerationFlag).TakesValue()
			}
		}
	}
	for i := 0; i < len(args); i++ {
		arg := args[i]
		name, _, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		wantsValue, known := takesValue[name]
		switch {
		case arg == "--":
			return flags, append(positional, args[i+1:]...), ""
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			positional = append(positional, arg)
		case wantsValue && !hasValue && i+1 == len(args):
			open = arg
		case wantsValue && !hasValue:
			flags, i = append(flags, arg, args[i+1]), i+1
		case !known && takesValue[arg[1:2]]:
			flags = append(flags, arg[:2], arg[2:]) // -ojson
		default:
			flags = append(flags, arg)
		}
	}
	return flags, positional, open
}

// arrange puts the command first, then its flags, then its arguments, since
// the library would silently take a flag after an argument for another argument.
func arrange(commands []*cli.Command, args []string) ([]string, error) {
	flags, positional, open := split(commands, args)
	if open != "" {
		return nil, runner.Errorf(runner.ExitBadInput, "%s needs a value", open)
	}
	switch {
	case len(positional) == 0 && slices.Contains(flags, "--version"):
		return append([]string{"version"}, slices.DeleteFunc(flags, func(f string) bool { return f == "--version" })...), nil
	case len(positional) == 0 || slices.Equal(positional, []string{"help"}):
		return []string{"--help"}, checkNoCommand(flags)
	case positional[0] == "help":
		positional, flags = positional[1:2], []string{"--help"}
	}
	if !slices.ContainsFunc(commands, func(c *cli.Command) bool { return c.HasName(positional[0]) }) {
		return nil, runner.Errorf(runner.ExitBadInput, "there is no command %q%s `tfrun --help` lists them", positional[0], runner.Suggest(positional[0], commandNames(commands)))
	}
	if slices.ContainsFunc(flags, isHelp) {
		return []string{positional[0], "--help"}, nil
	}
	return slices.Concat(positional[:1], flags, []string{"--"}, positional[1:]), nil
}

func commandNames(commands []*cli.Command) (names []string) {
	for _, c := range commands {
		names = append(names, c.Name)
	}
	return names
}

func flagNames(c *cli.Command) (names []string) {
	for _, flag := range c.Flags {
		names = append(names, "--"+flag.Names()[0])
	}
	return names
}

// flagError rewords the flag parser's errors, which drop a dash and give no fix.
func flagError(c *cli.Command, err error) error {
	text := longFlag.ReplaceAllString(err.Error(), " --$1")
	unknown, isUnknown := strings.CutPrefix(text, "flag provided but not defined: ")
	if !isUnknown {
		return usageError(c, "%s", strings.Replace(text, ": parse error", ": give a whole number, or true or false for a switch", 1))
	}
	return usageError(c, "%s has no flag %s%s", c.Name, unknown, runner.Suggest(unknown, flagNames(c)))
}

var longFlag = regexp.MustCompile(` -(\w[\w-]+)`)

func checkNoCommand(flags []string) error {
	if len(flags) == 0 || slices.ContainsFunc(flags, isHelp) {
		return nil
	}
	return runner.Errorf(runner.ExitBadInput, "%s needs a command. `tfrun --help` lists them", flags[0])
}

func isHelp(flag string) bool { return flag == "-h" || flag == "--help" }

// asksForJSON looks at the raw arguments, so that even a usage error can be given as JSON.
func asksForJSON(args []string) bool {
	for i, arg := range args {
		if arg == "--" {
			break
		}
		if i+1 < len(args) && jsonFlag.MatchString(arg+"="+args[i+1]) || jsonFlag.MatchString(arg) {
			return true
		}
	}
	return false
}

var jsonFlag = regexp.MustCompile(`^(--?(o|output)=|-o)json$`)

// unlimited is a number of arguments with no upper bound.
const unlimited = -1

func checkArguments(c *cli.Context, least, most int) error {
	switch n := c.NArg(); {
	case n < least:
		return usageError(c.Command, "%s is missing", strings.TrimSuffix(strings.Fields(c.Command.ArgsUsage)[n], "..."))
	case n > most && most != unlimited:
		return usageError(c.Command, "%q is one argument too many", c.Args().Get(most))
	}
	return nil
}

func usageError(c *cli.Command, format string, args ...any) error {
	usage := strings.TrimSpace("tfrun " + c.Name + " " + c.ArgsUsage)
	return runner.Errorf(runner.ExitBadInput, "%s\nusage: %s (`tfrun %s --help` has more)", fmt.Sprintf(format, args...), usage, c.Name)
}
