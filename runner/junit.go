package runner

import (
	"encoding/xml"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/store"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Seconds  float64     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	Seconds float64    `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// colours are left out, since XML has no way to spell them.
var colours = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)

// junit has a case for each replica, and fails exactly when the run didn't
// succeed. If no replica is to blame, one more case stands for the job.
func (r *Runner) junit(run stored) *junitSuite {
	status := run.status()
	suite := &junitSuite{Name: run.Run.Namespace + "/" + run.Run.Name, Seconds: seconds(status.Elapsed)}
	for _, replica := range status.Replicas {
		c := junitCase{Name: replica.Name, Class: suite.Name}
		failure := store.Failure{Replica: replica.Name}
		for _, a := range replica.Attempts {
			if a.ExitCode != nil {
				c.Seconds += seconds(a.FinishedAt.Sub(a.StartedAt))
				failure.Container, failure.Attempt, failure.ExitCode, failure.Reason = a.Container, a.Number, *a.ExitCode, a.Reason
			}
		}
		for _, known := range []*store.Failure{status.FirstFailure, status.DecidingFailure} {
			if known != nil && known.Replica == replica.Name {
				failure = *known
			}
		}
		switch {
		case status.Phase == store.Succeeded, replica.Phase == store.ReplicaSucceeded:
		case replica.Phase == store.ReplicaFailed:
			output := r.logEnd(run, Filter{Replica: replica.Name, Container: failure.Container, Attempt: failure.Attempt})
			c.Failure = &junitNote{
				Message: fmt.Sprintf("%s exited with code %d (%s)", replica.Name, failure.ExitCode, failure.Reason),
				Type:    failure.Reason, Text: colours.ReplaceAllString(output, ""),
			}
		default:
			c.Skipped = &junitNote{Message: fmt.Sprintf("%s when the job was %s", replica.Phase, status.Phase)}
		}
		suite.add(c)
	}

	if status.Phase != store.Succeeded && suite.Failures == 0 {
		c, note := junitCase{Name: run.Run.Name, Class: suite.Name}, &junitNote{Message: status.Message, Type: status.Reason}
		if c.Failure = note; status.ExitCode == nil || *status.ExitCode == exitcode.Fault {
			c.Failure, c.Error = nil, note
		}
		suite.add(c)
	}
	return suite
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func (s *junitSuite) add(c junitCase) {
	s.Cases, s.Tests = append(s.Cases, c), s.Tests+1
	switch {
	case c.Failure != nil:
		s.Failures++
	case c.Error != nil:
		s.Errors++
	case c.Skipped != nil:
		s.Skipped++
	}
}

func (s *junitSuite) write(w io.Writer) error {
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   *junitSuite
	}{Suite: s}, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
