package e2e

import (
	"encoding/xml"
	"strings"
	"syscall"
	"testing"
)

type junitSuite struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
	Cases    []struct {
		Name    string `xml:"name,attr"`
		Failure struct {
			Message string `xml:"message,attr"`
			Text    string `xml:",chardata"`
		} `xml:"failure"`
	} `xml:"testcase"`
}

func (f *fixture) junit(dir string) junitSuite {
	f.Helper()
	var document struct {
		Suite junitSuite `xml:"testsuite"`
	}
	f.must(xml.Unmarshal([]byte(f.read(f.path(dir, "junit.xml"))), &document))
	f.equal("the number of cases", len(document.Suite.Cases), document.Suite.Tests)
	return document.Suite
}

// report checks that the artifacts of a finished run are whole, and gives the two summaries.
func (f *fixture) report(dir string) (status, junitSuite) {
	f.Helper()
	o := decode[object](f, f.read(f.path(dir, "status.json")))
	f.equal("status.json", o, f.get(o.Metadata.UID))
	var events []event
	for line := range strings.Lines(f.read(f.path(dir, "events.jsonl"))) {
		events = append(events, decode[event](f, line))
	}
	f.equal("events.jsonl", events, f.events(o.Metadata.UID))
	for _, r := range o.Status.Replicas {
		f.equal("the log of "+r.Name, f.read(f.path(dir, "logs", r.Name+".log")), f.ok("logs", o.Metadata.UID, r.Name))
	}
	f.ok("plan", f.path(dir, "job.yaml"))
	f.equal("drafts", f.glob(dir+"/*.tmp"), []string{})
	return o.Status, f.junit(dir)
}

func TestArtifactsOfASuccess(t *testing.T) {
	f := onProcess(t)
	f.detectRaces()
	m := job("good", role("PS", 1, "echo serving; mark ps; idle"), role("Worker", 1, "echo trying; first tried && exit 1; await ps").restart("OnFailure"))
	f.up(0, m, "--artifacts", "a/new dir")
	s, suite := f.report("a/new dir")
	f.equal("the report", []any{s.Phase, suite.Tests, suite.Failures + suite.Errors + suite.Skipped}, []any{"Succeeded", 2, 0})
	f.equal("both attempts' log", f.read(f.path("a/new dir/logs/worker-0.log")), "trying\ntrying\n")
}

func TestArtifactsKeepAFailuresOutputAsText(t *testing.T) {
	f := onProcess(t)
	const markup = `]]></failure><testcase name="forged"/> &amp; <!--`
	f.up(1, job("bad", role("PS", 1, "mark ps; idle"),
		role("Worker", 1, `await ps; echo '`+markup+`'; printf '\033[31mred\033[0m \000\001\377 end\n'; exit 3`)), "--artifacts", "report")
	s, suite := f.report("report")
	f.equal("the report", []any{s.Phase, suite.Tests, suite.Failures, suite.Skipped}, []any{"Failed", 2, 1, 1})
	failure := suite.Cases[1].Failure
	f.contains(failure.Message, "worker-0", "code 3")
	f.contains(failure.Text, markup+"\nred ", " end")
}

func TestArtifactsWithNobodyWaiting(t *testing.T) {
	f := onProcess(t)
	detached := f.detach(job("detached", role("Worker", 1, "await finish; echo done")), "--artifacts", "detached")
	f.equal("the run in the early status.json", decode[object](f, f.read(f.path("detached", "status.json"))).Metadata.UID, detached)
	f.mark("finish")
	f.succeeds(detached)
	s, suite := f.report("detached")
	f.equal("the report", []any{s.Phase, suite.Failures}, []any{"Succeeded", 0})

	up := f.start("up", "--ephemeral", "--artifacts", "killed", f.file(job("killed", role("Worker", 1, "echo ready; idle"))))
	up.prints("| ready")
	up.signal(syscall.SIGKILL)
	f.endsAs(decode[object](f, f.read(f.path("killed", "status.json"))).Metadata.UID, "Cancelled", 130)
	s, suite = f.report("killed")
	f.equal("the report", []any{s.Phase, suite.Failures}, []any{"Cancelled", 1})
}

func TestArtifactsOfARefusal(t *testing.T) {
	f := onProcess(t)
	for code, file := range map[int]string{2: f.write("broken.yaml", "kind: [<"), 3: f.file(job("big", role("Worker", 1, "true").request("cpu", "5000")))} {
		f.run(code, "up", file, "--artifacts", "report")
		refusal := decode[struct{ Error struct{ Code int } }](f, f.read(f.path("report", "status.json")))
		f.equal("the code, and JUnit's errors", []int{refusal.Error.Code, f.junit("report").Errors}, []int{code, 1})
	}
	f.contains(f.up(2, job("fine", role("Worker", 1, "true")), "--artifacts", f.write("a file", "")).stderr, "--artifacts")
	f.equal("runs", f.ps("-a"), []string{})
}
