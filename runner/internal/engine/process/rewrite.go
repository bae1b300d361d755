package process

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Rewrite says that within a field, such as "args[1]", "env.DATA" or
// "workingDir", the mount path From becomes To. It holds no more of the field's
// value, which may be a secret.
type Rewrite struct{ Field, From, To string }

// Rewrites lists what an engine with that Options.Dir points at this machine's
// directories when it creates c. It touches nothing.
func Rewrites(c engine.Container, dir string) []Rewrite {
	r := rewriter{mounts: mountsOf(c, dir)}
	r.container(c)
	return r.done
}

// rewriter stands in for mounting: it replaces mount paths in a container's text.
type rewriter struct {
	mounts mounts
	done   []Rewrite
	err    error // about a path that could not be replaced safely
}

func (r *rewriter) container(c engine.Container) (args, env []string, workDir string) {
	args = r.commandLine(c.Command, c.Args)
	for _, entry := range c.Env {
		name, value, _ := strings.Cut(entry, "=")
		env = append(env, name+"="+r.text("env."+name, value, false))
	}
	if c.WorkingDir != "" {
		workDir = r.path("workingDir", filepath.Clean(c.WorkingDir))
	}
	return args, env, workDir
}

func (r *rewriter) commandLine(command, args []string) []string {
	all := slices.Concat(command, args)
	script := scriptIndex(all)
	for i, arg := range all {
		field := fmt.Sprintf("command[%d]", i)
		if i >= len(command) {
			field = fmt.Sprintf("args[%d]", i-len(command))
		}
		all[i] = r.text(field, arg, i == script)
	}
	return all
}

// path rewrites a value that is one path and nothing else.
func (r *rewriter) path(field, path string) string {
	m, ok := r.mounts.at(path)
	if !ok {
		return path
	}
	r.note(field, m)
	return m.target() + path[len(m.Path):]
}

// text rewrites each path in a value, or in a shell script.
func (r *rewriter) text(field, text string, script bool) string {
	starters, enders := "=,", `,:'"`
	if script {
		starters, enders = "=, \t\n;&|<>(`", ",:'\" \t\n;&|<>)`}"
	}
	var out strings.Builder
	copied := 0
	for i := range len(text) {
		if i < copied || text[i] != '/' {
			continue
		}
		m, ok := r.mounts.match(text[i:], enders)
		if !ok || m.target() == m.Path || !startsPath(text[:i], starters) {
			continue
		}
		target, safe := m.target(), true
		if script {
			target, safe = quoteAfter(text[:i], target)
		} else if endsWithAny(text[:i], `'"`) {
			safe = !strings.ContainsAny(target, "'\"\\\n")
		}
		if !safe {
			r.err = fmt.Errorf("%s: the process engine can't safely quote %q in place of %s there: "+
				"pass the path as an argument or env value of its own", field, m.target(), m.Path)
			continue
		}
		r.note(field, m)
		out.WriteString(text[copied:i] + target)
		copied = i + len(m.Path)
	}
	return out.String() + text[copied:]
}

func (r *rewriter) note(field string, m mount) {
	rewrite := Rewrite{Field: field, From: m.Path, To: m.target()}
	if rewrite.From != rewrite.To && !slices.Contains(r.done, rewrite) {
		r.done = append(r.done, rewrite)
	}
}

// startsPath says whether a slash after this text begins a path of this
// machine, rather than continue one, as in "$HOME"/data, or name another's, as in host:/data.
func startsPath(before, starters string) bool {
	if endsWithAny(before, `'"`) {
		// An opening quote follows punctuation, unless it joins: base + "/data".
		before = strings.TrimRight(before, `'"\`)
		return before == "" ||
			endsWithAny(before, starters+" \t\n:([{") && !strings.HasSuffix(strings.TrimRight(before, " "), "+")
	}
	if list, ok := strings.CutSuffix(before, ":"); ok {
		// A list like PATH: the element before is a path too, or a variable.
		previous := list[strings.LastIndexAny(list, starters+":")+1:]
		previous = strings.TrimLeft(previous, `'"`)
		return previous == "" || strings.IndexByte("/.$~", previous[0]) >= 0
	}
	return before == "" || endsWithAny(before, starters) ||
		strings.HasSuffix(before, "file://") || strings.HasSuffix(before, ":-")
}

func endsWithAny(text, chars string) bool {
	return text != "" && strings.IndexByte(chars, text[len(text)-1]) >= 0
}
