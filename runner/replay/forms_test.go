package replay

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/tfrun/tfrun/runner"
)

func items(t testing.TB, name string) []object {
	var dump struct{ Items []object }
	must(t, yaml.Unmarshal([]byte(read(t, recorded, name, "dump.yaml")), &dump))
	return dump.Items
}

func ofKind(all []object, kinds ...string) []object {
	return slices.DeleteFunc(slices.Clone(all), func(o object) bool { return !slices.Contains(kinds, o["kind"].(string)) })
}

func asJSON(value any) string {
	text, _ := json.MarshalIndent(value, "", "    ")
	return string(text) + "\n"
}

func asTar(t testing.TB, files map[string]string) string {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		must(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name]))}))
		_, _ = io.WriteString(archive, files[name])
	}
	must(t, archive.Close())
	return buffer.String()
}

func zipped(text string) string {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return buffer.String()
}

func openText(text, job string) (*Incident, error) { return Open("-", strings.NewReader(text), job) }

// newEvents gives events the shape of events.k8s.io.
func newEvents(all []object) []object {
	for _, e := range ofKind(all, "Event") {
		e["apiVersion"] = "events.k8s.io/v1"
		for old, name := range map[string]string{
			"involvedObject": "regarding", "message": "note", "count": "deprecatedCount",
			"firstTimestamp": "deprecatedFirstTimestamp", "lastTimestamp": "deprecatedLastTimestamp",
		} {
			e[name] = e[old]
			delete(e, old)
		}
	}
	return all
}

// story leaves out what depends on the files.
func story(r *Report) (lines []string) {
	for _, entry := range r.Timeline {
		lines = append(lines, fmt.Sprint(entry.Time, entry.Replica, entry.What))
	}
	return append(lines, r.Job, r.Verdict, brief(r.FirstFailure))
}

func TestFormsOfOneDump(t *testing.T) {
	for _, name := range []string{"cascade", "evicted-gone", "onfailure-recovers"} {
		text, all := read(t, recorded, name, "dump.yaml"), items(t, name)
		var documents, values string
		for _, item := range all {
			one, _ := yaml.Marshal(item)
			documents, values = documents+"---\n"+string(one), values+asJSON(item)
		}
		compact, _ := json.Marshal(object{"items": all})
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		for form, text := range map[string]string{
			"a JSON List": asJSON(object{"kind": "List", "items": all}), "compact JSON": string(compact), "a JSON array": asJSON(all),
			"YAML documents": documents, "JSON values": values, "UTF-16 with CRLF": wide, "twice": text + text,
			"UTF-16 with no mark": wide[2:], "UTF-8 with a mark": "\uFEFF" + text,
			"appended outputs": "$ kubectl get tfjob -o yaml\n" + list(ofKind(all, "TFJob")) + list(ofKind(all, "Pod")) +
				"Error from server (Forbidden): nodes is forbidden\n" + list(ofKind(all, "Event")),
			"rewritten":  strings.NewReplacer("  exitCode: 1\n", "  exitCode: '1'\n", "Z\"\n", "+0000\"\n", "-25T", "-25 ").Replace(text),
			"new events": list(newEvents(items(t, name))), "gzip": zipped(text),
			"old labels": strings.NewReplacer("training.kubeflow.org/", "tf-", "ownerReferences", "other").Replace(text),
			"a tar":      asTar(t, map[string]string{"./d/dump.yaml": text, "d/._dump.yaml": "\x00\x05"}),
			"a tgz":      zipped(asTar(t, map[string]string{"jobs": list(ofKind(all, "TFJob")), "rest.json.gz": zipped(asJSON(ofKind(all, "Pod", "Event")))})),
		} {
			t.Run(name+" as "+form, func(t *testing.T) {
				want := open(t, recorded+"/"+name+"/dump.yaml").Report
				got, err := openText(text, "")
				must(t, err)
				equal(t, "the story", story(got.Report), story(want))
				equal(t, "what is missing", got.Report.Missing, want.Missing)
			})
		}
	}
}

func TestSourcesAreLines(t *testing.T) {
	for _, text := range []string{read(t, recorded, "oom/dump.yaml"), asJSON(object{"items": items(t, "oom")})} {
		incident, err := openText(text, "")
		must(t, err)
		var line int
		_, err = fmt.Sscanf(incident.Report.FirstFailure.Source, "<stdin>:%d", &line)
		must(t, err)
		contains(t, strings.Join(strings.Split(text, "\n")[line-1:line+1], "\n"), "allocatedResources")
	}
}

func clusterInfo(t testing.TB) (objects, logs string) {
	for _, kind := range []string{"Event", "Pod"} {
		some := ofKind(items(t, "cascade"), kind)
		for _, item := range some {
			delete(item, "kind")
		}
		objects += asJSON(object{"kind": kind + "List", "items": some})
	}
	for i := range 4 {
		mark := fmt.Sprintf("logs for container tensorflow of pod default/cascade-worker-%d ====\n", i)
		logs += "==== START " + mark + strings.TrimSpace(read(t, recorded, fmt.Sprintf("cascade/logs/cascade-worker-%d.log", i))) + "==== END " + mark
	}
	return objects, logs
}

func TestWhereLogsAreFound(t *testing.T) {
	objects, logs := clusterInfo(t)
	dump, last := read(t, recorded, "cascade/dump.yaml"), "ValueError: bad record in shard 2"
	for name, files := range map[string]map[string]string{
		"cluster-info":        {"all.txt": objects + logs + asJSON(object{"kind": "NodeList", "items": []any{}})},
		"its directory":       {"default/pods.json": objects, "default/cascade-worker-2/logs.txt": logs},
		"a folder a pod":      {"dump.yaml": dump, "cascade-worker-2/tensorflow.log": last},
		"no job in the name":  {"dump.yaml": dump, "worker-2.txt": last, "other-worker-2.log": "another job's"},
		"prefixed lines":      {"dump.yaml": dump, "all.log": "[pod/cascade-worker-2/tensorflow] " + last + "\n[pod/cascade-worker-1/tensorflow] x\n"},
		"long, with a colour": {"dump.yaml": dump, "cascade-worker-2_tensorflow.log": strings.Repeat("step\n", 50000) + "10%\r\x1b[31m" + last + "\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			report := open(t, write(t, files)).Report
			equal(t, "the outcome", report.Verdict+" "+brief(report.FirstFailure), "Failed worker-2 1 Error")
			lines := append([]string{""}, report.FirstFailure.LastLines...)
			equal(t, "the last line", lines[len(lines)-1], last)
		})
	}
}

func TestPartialDumps(t *testing.T) {
	all, text := items(t, "cascade"), read(t, recorded, "cascade/dump.yaml")
	inJSON := asJSON(object{"items": all})
	for name, c := range map[string]struct{ text, want, missing string }{
		"only pods":      {list(ofKind(all, "Pod")), "worker-2 1 Error", "the job object"},
		"only events":    {list(ofKind(all, "Event")), "worker-2 1 Error", "pod of worker-2"},
		"only the job":   {list(ofKind(all, "TFJob")), "none", "events"},
		"cut short":      {text[:strings.Index(text, `eventTime: "`)+15], "worker-2 1 Error", "not valid YAML"},
		"JSON cut short": {inJSON[:len(inJSON)-500], "worker-2 1 Error", "not valid JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			incident, err := openText(c.text, "")
			must(t, err)
			report := incident.Report
			equal(t, "the outcome", report.Verdict+" "+brief(report.FirstFailure), "Failed "+c.want)
			equal(t, "that the verdict is inferred", report.VerdictInferred, name == "only pods")
			contains(t, fmt.Sprint(report.Missing), c.missing)
		})
	}
}

func TestSeveralJobs(t *testing.T) {
	two := list(slices.Concat(items(t, "tf-single"), items(t, "oom")))
	three := two + list(items(t, "cascade"))
	for _, c := range []struct{ text, job, want string }{{two, "", "default/oom"}, {two, "tf-single", "default/tf-single"}, {three, "default/cascade", "default/cascade"}} {
		incident, err := openText(c.text, c.job)
		must(t, err)
		equal(t, "the job", incident.Report.Job, c.want)
	}
	for _, job := range []string{"", "absent"} {
		_, err := openText(three, job)
		equal(t, "the exit code", runner.ExitCode(err), 2)
		contains(t, err.Error(), "--job", "default/cascade (TFJob, verdict Failed)", "default/tf-single (TFJob, verdict Succeeded)")
	}
}

// exercise does all that can be done with a dump, short of running it.
func exercise(t *testing.T, text string) {
	incident, err := openText(text, "")
	if err == nil {
		must(t, WriteHTML(io.Discard, incident.Report))
		must(t, json.NewEncoder(io.Discard).Encode(incident.Report))
		_, err = incident.Rerun(runner.Request{}, false)
	}
	if err != nil && runner.ExitCode(err) != 2 {
		t.Errorf("exit code %d for %v", runner.ExitCode(err), err)
	}
}

func FuzzDump(f *testing.F) {
	objects, logs := clusterInfo(f)
	small := newCluster(2, "OnFailure", 9).pod(0, exited(1, "Error", 8)).event(1, 1, "Started", started).event(1, 9, "Killing", stopped)
	for _, seed := range []string{"", "items:\n- [", `{"items":[{"kind":"TFJob","metadata":{"name":"a"}}`, objects + logs, list(small.items), asJSON(small.items[1:])} {
		f.Add(seed)
	}
	f.Fuzz(exercise)
}

func FuzzTar(f *testing.F) {
	small := newCluster(1, "Never", 9).pod(0, exited(1, "Error", 8))
	archive := asTar(f, map[string]string{"dump.yaml": list(small.items), "train-worker-0.log": refused, "../outside.log": "x"})
	for _, seed := range []string{archive, zipped(archive), archive[:700], zipped(archive)[:100]} {
		f.Add(seed)
	}
	f.Fuzz(exercise)
}
