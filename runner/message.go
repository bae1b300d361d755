package runner

import (
	"bytes"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The kubelet's bounds on a termination message that is taken from the log.
const (
	fallbackLines = 80
	fallbackBytes = 2 << 10
)

// addFallbackMessages carries out the policy FallbackToLogsOnError. It is done
// on reading, since logs may hold Secrets and stay out of the store.
func (r *Runner) addFallbackMessages(run stored, object *Object) {
	for i, replica := range object.Status.Replicas {
		for _, attempts := range [][]Attempt{replica.Attempts, replica.OtherAttempts} {
			for j, a := range attempts {
				policy := run.containerSpec(&run.Replicas[i], a.Container).TerminationMessagePolicy
				if policy == corev1.TerminationMessageFallbackToLogsOnError && a.Message == "" && a.ExitCode != nil && *a.ExitCode != 0 {
					attempts[j].Message = r.logEnd(run, Filter{Replica: replica.Name, Container: a.Container, Attempt: a.Number})
				}
			}
		}
	}
}

func (r *Runner) logEnd(run stored, filter Filter) string {
	var text []byte
	// A log that can't be read leaves the message empty.
	_ = r.tail(context.Background(), run, filter, func(o Output) { text = append(text, o.Text...) })
	lines := slices.Collect(bytes.Lines(text[max(len(text)-fallbackBytes, 0):]))
	return strings.ToValidUTF8(string(bytes.Join(lines[max(len(lines)-fallbackLines, 0):], nil)), "")
}
