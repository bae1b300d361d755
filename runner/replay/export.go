package replay

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/replay/internal/mask"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

// Export is what was written to keep a replay.
type Export struct {
	Files []string `json:"files"`
	// Command is to be run in the directory.
	Command string   `json:"command"`
	Faults  []string `json:"faults"`
	Notes   []string `json:"notes"`
}

// Export writes the manifest and a script that runs it. Arguments are the user's own for `up`,
// with any path made absolute, and command quotes tfrun's arguments for a shell. No credential is written.
func (r *Rerun) Export(dir string, arguments []string, command func(args ...string) string) (*Export, error) {
	manifest, err := r.job.Manifest(r.supplied, r.incident.masker.Known())
	credentials, credentialsErr := r.job.Credentials(func(string) string { return mask.Hidden })
	if err = errors.Join(err, credentialsErr); err != nil {
		return nil, err
	}
	export := &Export{Faults: append([]string{}, r.Request.Faults...), Notes: append([]string{}, r.Notes...)}
	files, words := map[string][]byte{"job.yaml": manifest}, []string{"up", "job.yaml"}
	if credentials != nil {
		files["credentials.yaml"], words = credentials, append(words, "credentials.yaml")
	}
	for i, argument := range arguments {
		if name, value, _ := strings.Cut(argument, "="); i > 0 && arguments[i-1] == "--env" && r.hide(value) != value {
			argument = name // up takes it from the environment
			export.Notes = append(export.Notes, "set "+name+" in the script's environment")
		}
		words = append(words, argument)
	}
	for _, fault := range r.injected {
		words = append(words, "--fault", fault)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.Contains(string(files[name]), mask.Hidden) {
			export.Notes = append(export.Notes, "credentials are not exported: fill in each "+mask.Hidden+" of "+name)
		}
	}
	export.Command = command(words...)
	files["run.sh"] = fmt.Appendf(nil, "#!/bin/sh\n%scd \"$(dirname \"$0\")\" || exit\nexec %s \"$@\"\n", r.comments(), export.Command)

	err = os.MkdirAll(dir, 0o777)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(dir, name)
		if _, statErr := os.Lstat(path); statErr == nil {
			return nil, badInput("--export: %s exists; remove it, or give another directory", path)
		}
		export.Files = append(export.Files, path)
	}
	modes := map[string]fs.FileMode{"job.yaml": 0o666, "credentials.yaml": 0o600, "run.sh": 0o777}
	for name, data := range files {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, modes[name])
		}
	}
	if err != nil {
		return nil, badInput("--export: %w; give a directory that can be written", err)
	}
	return export, nil
}

// comments say what happened on the cluster. Each is one line, whatever the dump holds.
func (r *Rerun) comments() (text string) {
	cluster := r.incident.Report
	lines := []string{fmt.Sprintf("On the cluster, the verdict of %s was %s.", cluster.Job, cluster.Verdict)}
	if first := cluster.FirstFailure; first != nil {
		lines = append(lines, fmt.Sprintf("First, %s %s.", first.Replica, first.What))
	}
	for _, image := range slices.Sorted(maps.Keys(r.job.Digests)) {
		lines = append(lines, fmt.Sprintf("For the image that ran there, add --image %s=%s", image, r.job.Digests[image]))
	}
	for _, line := range lines {
		text += "# " + strings.Join(strings.Fields(report.Plain(line)), " ") + "\n"
	}
	return text
}
