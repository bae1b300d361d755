// Package statedir knows where things are in the state directory.
//
//	state.db                 the store
//	live/<run>.lock          held by the run's supervisor
//	live/<run>.attended      held by the `tfrun up` that waits for it
//	live/<run>.secrets       what must stay out of the store, until the verdict
//	runs/<run>/logs/<replica>/<container>.<attempt>.<stream>
//	runs/<run>/engine/       the engine's own files, until the run is released
//	runs/<run>/supervisor.log
//	runs/<run>/attended      where live/<run>.attended goes when the run ends
//	claims/<namespace>/<name>/  a claim's data, which no command deletes
package statedir

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Dir is the absolute path of a state directory.
type Dir string

// Under is the default state directory of a user with that home.
func Under(home string) Dir { return Dir(filepath.Join(home, ".local", "state", "tfrun")) }

func (d Dir) join(parts ...string) string {
	return filepath.Join(append([]string{string(d)}, parts...)...)
}

// Store is the path of the bbolt file.
func (d Dir) Store() string { return d.join("state.db") }

// Run is the directory of a run's files.
func (d Dir) Run(id string) string { return d.join("runs", id) }

// Engine is the directory that a run's engine may use.
func (d Dir) Engine(id string) string { return d.join("runs", id, "engine") }

// SupervisorLog is where a supervisor writes what it can't put in the store.
func (d Dir) SupervisorLog(id string) string { return d.join("runs", id, "supervisor.log") }

// Secrets is the path of a run's secret values.
func (d Dir) Secrets(id string) string { return d.join("live", id+".secrets") }

// Claim is the default directory of a claim.
func (d Dir) Claim(namespace, name string) string { return d.join("claims", namespace, name) }

// Log is the path of one stream of one attempt.
func (d Dir) Log(id engine.ID, stream engine.Stream) string {
	return d.join("runs", id.Run, "logs", fmt.Sprintf("%s-%d", id.Role, id.Index), fmt.Sprintf("%s.%d.%s", id.Container, id.Attempt, stream))
}

// Locked lists the runs that have a lock file, held or not.
func (d Dir) Locked() []string {
	entries, _ := os.ReadDir(d.join("live")) // absent until the first run
	var ids []string
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), lockSuffix); ok {
			ids = append(ids, id)
		}
	}
	return ids
}

// Stamp changes, as a rule, when the store does. It is far cheaper than a read.
func (d Dir) Stamp() int64 {
	info, err := os.Stat(d.Store())
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
}
