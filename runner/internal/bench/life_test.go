package bench

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/internal/testhost"
	"github.com/tfrun/tfrun/store"
)

// BenchmarkLife times a job of `true` from the command until nothing is left.
func BenchmarkLife(b *testing.B) {
	for _, replicas := range []int{4, 16, 64} {
		b.Run(fmt.Sprint(replicas), func(b *testing.B) {
			r, containerd := newDockerRig(b), testhost.StartContainerd(b)
			job := r.job("life", replicas, `command: ["true"]`)
			compose := func(hostNetwork bool) func() {
				command := r.compose(replicas, hostNetwork, "true")
				return func() {
					r.run(command("up"))
					r.run(command("down"))
				}
			}
			r.floor(1, false) // the first container of a daemon is slower
			race(fmt.Sprintf("%d replicas", replicas), rounds(),
				contender{name: "floor", work: func() { r.floor(replicas, false) }},
				contender{name: "Compose", work: compose(false)},
				contender{"tfrun, Docker", func() { r.ok("up", job) }, []string{"floor", "Compose"}},
				contender{name: "floor, host network", work: func() { r.floor(replicas, true) }},
				contender{name: "Compose, host network", work: compose(true)},
				contender{"tfrun, Docker, host network", func() { r.ok("up", job, "--network", "host") }, []string{"floor, host network", "Compose, host network"}},
				contender{"tfrun, containerd", func() { r.beside(containerd)("up", job, "--engine", "containerd") }, []string{"Compose"}},
				contender{"tfrun, process", func() { r.ok("up", job, "--engine", "process") }, []string{"Compose"}},
			)
		})
	}
}

// BenchmarkReaction has two jobs that each need all the CPUs. It reads the
// times from their records, which are stamped just before they are stored.
func BenchmarkReaction(b *testing.B) {
	r := newDockerRig(b)
	cpus := r.docker.Docker(b, "info", "--format", "{{.NCPU}}")
	job := r.job("hog", 1, `command: [sleep, "1"], resources: {requests: {cpu: `+cpus+`}}`)
	var bare, verdict, admission samples
	for range rounds() {
		began := time.Now()
		r.docker.Docker(b, "run", "--rm", testhost.Busybox, "true")
		bare = append(bare, time.Since(began).Seconds())

		r.ok("up", "-d", job, "--name", "first")
		r.ok("up", job, "--name", "second")
		var first runner.Object
		r.must(json.Unmarshal([]byte(r.ok("status", "first", "-o", "json")), &first))
		verdict = append(verdict, r.eventTime("first", "Succeeded").Sub(first.Status.Replicas[0].Attempts[0].FinishedAt).Seconds())
		admission = append(admission, r.eventTime("second", "Admitted").Sub(r.eventTime("first", "Released")).Seconds())
	}
	table("Reaction\tmedian (s)\tspread", "docker run --rm true\t"+bare.String(),
		"exit to verdict\t"+verdict.String(), "freed capacity to admission\t"+admission.String())
}

func (r *rig) eventTime(job, reason string) time.Time {
	for line := range strings.Lines(r.ok("events", job, "-o", "json")) {
		var event store.Event
		if r.must(json.Unmarshal([]byte(line), &event)); event.Reason == reason {
			return event.Time
		}
	}
	r.Fatalf("%s has no event %s", job, reason)
	return time.Time{}
}
