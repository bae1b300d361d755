package main

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

const stateDirVariable = "TFRUN_STATE_DIR"

func stateDirFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "state-dir", EnvVars: []string{stateDirVariable},
		Usage: "keep the store and the logs in `DIR`", DefaultText: "$XDG_STATE_HOME/tfrun, else ~/.local/state/tfrun",
	}
}

// outputFlag allows text and json, and any other formats given.
func outputFlag(others ...string) cli.Flag {
	formats := append([]string{"text", "json"}, others...)
	return &cli.StringFlag{
		Name: "output", Aliases: []string{"o"}, Value: "text", Usage: "print as `FORMAT`: " + strings.Join(formats, ", "),
		Action: func(c *cli.Context, format string) error {
			if !slices.Contains(formats, format) {
				return usageError(c.Command, "-o: %q is not a format; use one of %s", format, strings.Join(formats, ", "))
			}
			return nil
		},
	}
}

func followFlag() cli.Flag {
	return &cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on until the run ends"}
}

func containerFlag() cli.Flag {
	return &cli.StringFlag{Name: "container", Aliases: []string{"c"}, Usage: "the container `NAME`, instead of the main one"}
}

// durationFlag takes days too, which the library's own doesn't.
func durationFlag(category, name, usage string) cli.Flag {
	return &cli.StringFlag{
		Category: category, Name: name, Usage: usage,
		Action: func(c *cli.Context, text string) error {
			if _, err := parseDuration(text); err != nil {
				return usageError(c.Command, "--%s: %q is not a duration; write it like 90s, 5m, 1h30m or 7d", name, text)
			}
			return nil
		},
	}
}

// durationOf is zero for a flag that isn't set.
func durationOf(c *cli.Context, name string) time.Duration {
	d, _ := parseDuration(c.String(name)) // the flag has checked it
	return d
}

func parseDuration(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	d, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days float64
		if days, err = strconv.ParseFloat(number, 64); err == nil && !(days < float64(math.MaxInt64/day)) {
			err = errors.New("too long")
		}
		d = time.Duration(days * float64(day))
	}
	if err == nil && d < 0 {
		return 0, errors.New("negative")
	}
	return d, err
}

var placeholder = regexp.MustCompile("^`([^`]*)`: |`([^`]*)`")

// describeFlag is a flag's line in --help. The library's own repeats each name up to four times.
func describeFlag(f cli.Flag) string {
	flag := f.(cli.DocGenerationFlag)
	left, usage := "    --"+f.Names()[0], flag.GetUsage()
	if names := f.Names(); len(names) > 1 {
		left = "-" + names[1] + ", --" + names[0]
	}
	if match := placeholder.FindStringSubmatch(usage); match != nil {
		left, usage = left+" "+match[1]+match[2], strings.Replace(usage, match[0], match[2], 1)
	}
	if standard := flag.GetDefaultText(); standard != "" && standard != "false" {
		usage += " (default: " + strings.Trim(standard, `"`) + ")"
	}
	for _, variable := range flag.GetEnvVars() {
		usage += " [$" + variable + "]"
	}
	return left + "\t" + usage
}
