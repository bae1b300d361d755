package nodelist

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-multierror"
	utf "golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/node/ssh"
	"github.com/tfrun/tfrun/scheduler"
)

const (
	yamlList = `# The lab.
nodes:
  - name: gpu-a
    host: ssh://me@gpu-a     # or unix://
    address: 10.0.0.11
    capacity: {cpu: 3690m, memory: 1.5Gi, nvidia.com/gpu: 8, amd.com/gpu: "2"}
    labels: {gpu: h100}
    taints: [{key: gpu, value: only, effect: NoSchedule}]
  - host: gpu-b
  - name: here
`
	plainList = "# The lab.\n\ngpu-a  # fast: yes\n  me@10.0.0.2:2222\n[::1]\n"
	jsonList  = `{"nodes": [{"name": "a", "capacity": {"cpu": 0.5}}]}`
)

func TestParse(t *testing.T) {
	for text, want := range map[string][]Entry{
		yamlList: {{
			Name: "gpu-a", Host: "ssh://me@gpu-a", Address: "10.0.0.11", Line: 3,
			Capacity: scheduler.Resources{"cpu": 3690, "memory": 3 << 29, "nvidia.com/gpu": 8, "amd.com/gpu": 2},
			Labels:   map[string]string{"gpu": "h100"}, Taints: []corev1.Taint{{Key: "gpu", Value: "only", Effect: "NoSchedule"}},
		}, {Name: "gpu-b", Host: "ssh://gpu-b", Line: 9}, {Name: "here", Line: 10}},
		plainList: {{Name: "gpu-a", Host: "ssh://gpu-a", Line: 3}, {Name: "10.0.0.2-2222", Host: "ssh://me@10.0.0.2:2222", Line: 4}, {Name: "1", Host: "ssh://[::1]", Line: 5}},
		jsonList:  {{Name: "a", Capacity: scheduler.Resources{"cpu": 500}, Line: 1}},
	} {
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		wide, err := utf.UTF16(utf.LittleEndian, utf.UseBOM).NewEncoder().String(windows)
		if err != nil {
			t.Fatal(err)
		}
		for _, saved := range []string{text, strings.TrimSpace(text), "\uFEFF" + windows, wide} {
			got, err := Parse("nodes", []byte(saved))
			if diff := cmp.Diff(want, got); diff != "" || err != nil {
				t.Errorf("%q: %v\n%s", saved, err, diff)
			}
		}
	}
}

func TestHosts(t *testing.T) {
	for text, want := range map[string]string{
		"SSH://a/": "ssh://a", "nodes:22": "ssh://nodes:22", "me@corp@a:022/run/user/1/docker.sock": "ssh://me@corp@a:22/run/user/1/docker.sock",
		"fd00::1": "ssh://[fd00::1]", "ssh://me@[fd00::1]:23": "ssh://me@[fd00::1]:23", "unix:///run//d.sock": "unix:///run/d.sock",
		"-v": `starts with "-"`, "ssh://-l@a": `starts with "-"`, "me@-a": `starts with "-"`, "a;b": "not a host name", "ssh://": "not a host name",
		"$me@a": "not a user name", "@a": "not a user name", "me:hunter2@a": "password", "a slots=4": "more than one word",
		"a:0": "not a port", "a:65536": "not a port", "ssh://a:/s": "not a port", "a/x:y": "can't forward",
		"tcp://a": `scheme "tcp"`, "unix://d.sock": "absolute path",
	} {
		entries, err := Parse("nodes", []byte(text))
		if err == nil && entries[0].Host != want || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v, %v; want %s", text, entries, err, want)
		}
	}
}

func TestProblems(t *testing.T) {
	for text, want := range map[string][]string{
		"":                                {"n:1: lists no nodes"},
		"nodes: []":                       {"n:1: lists no nodes"},
		"node:\n- name: a":                {`n:1: node: no such field; did you mean "nodes"?`},
		"```yaml\nnodes:\n- name: a\n```": {"n: not valid YAML"},
		"- name: a":                       {`n:1: must start with "nodes:"`},
		"nodes:\n- name: a\n  - b: c":     {"n:1: not valid YAML"},
		"nodes: [{name: a}]\n---\nnodes: [{name: b}]": {"n:3: a second document"},
		"a\nme@A:22\n-b":                {`n:2: the host "ssh://A" is also on line 1`, `n:3: "-b" has a host`},
		strings.Repeat("#", MaxBytes+1): {"n: is over the limit of 16 MiB"},
		`nodes:
- name: a
  host: gpu-a
  capcity: {}
- name: a
  host: ssh://me@gpu-a
  address: 10.0.0.1:22
- capacity:
    cpu: lots
    memory: 512m
    gpu: 1
    amd.com/gpu: 0.5
    ephemeral-storage: -1
    hugepages-2Mi: 1e30
- name: a b
  labels: {"a b": c, d: 4}
  taints:
  - {key: k, effect: noschedule}
  - k=v:NoSchedule
  - {effect: NoExecute}
- naem: c
- name: d
  name: e`: {
			`n:4: nodes[0].capcity: no such field; did you mean "capacity"?`,
			`n:5: nodes[1].name: the name "a" is also on line 2`,
			`n:6: nodes[1].host: the host "ssh://gpu-a" is also on line 3`,
			"n:7: nodes[1].address: ",
			"n:8: nodes[2].name: is required",
			`n:9: nodes[2].capacity.cpu: the string "lots" is not a quantity`,
			`n:10: nodes[2].capacity.memory: the suffix "m"`,
			`n:11: nodes[2].capacity.gpu: no such resource; did you mean "nvidia.com/gpu"?`,
			"n:12: nodes[2].capacity[amd.com/gpu]: 0.5 is a fraction",
			"n:13: nodes[2].capacity.ephemeral-storage: -1 is negative",
			"n:14: nodes[2].capacity.hugepages-2Mi: 1e30 is over the limit",
			`n:15: nodes[3].name: "a b" is not a node name`,
			"n:16: nodes[3].labels.d: must be a string",
			`n:16: nodes[3].labels[a b]: "a b" is not a valid key`,
			`n:18: nodes[3].taints[0].effect: "noschedule" is not an effect; did you mean "NoSchedule"?`,
			"n:19: nodes[3].taints[1]: must be a map",
			`n:20: nodes[3].taints[2].key: "" is not a valid key`,
			`n:21: nodes[4].naem: no such field; did you mean "name"?`,
			"n:23: nodes[5].name: is also set on line 22",
		},
	} {
		_, err := Parse("n", []byte(text))
		var all *multierror.Error
		if !errors.As(err, &all) || len(all.Errors) != len(want) {
			t.Errorf("%.40q: want %d problems, got:\n%v", text, len(want), err)
			continue
		}
		for i, line := range strings.Split(err.Error(), "\n") {
			if !strings.HasPrefix(line, want[i]) {
				t.Errorf("got  %s\nwant %s", line, want[i])
			}
		}
	}
}

func TestResolve(t *testing.T) {
	here := Machine{ID: "m", CPUs: 2, MemoryBytes: 9, GPUs: []string{"0", "1", "2", "3", "4"}, Arch: "x86_64"}
	machines := map[string]Machine{"": here, "ssh://localhost": here, "ssh://far": {ID: "far", GPUs: []string{"0"}}}
	resolve := func(list string, pretend bool) []scheduler.Node {
		entries, err := Parse("n", []byte("nodes: ["+strings.ReplaceAll(list, "GPU", scheduler.GPU)+"]"))
		if err != nil {
			t.Fatal(err)
		}
		nodes, err := Resolve(entries, machines, pretend)
		if err != nil {
			t.Fatal(err)
		}
		return nodes
	}

	want := []scheduler.Node{{
		Name: "a", Machine: "m", Capacity: scheduler.Resources{"cpu": 64000, "memory": 9, scheduler.GPU: 5}, GPUs: here.GPUs,
		Labels: map[string]string{"kubernetes.io/hostname": "a", "kubernetes.io/os": "plan9", "kubernetes.io/arch": "amd64"},
	}}
	if diff := cmp.Diff(want, resolve("{name: a, capacity: {cpu: 64}, labels: {kubernetes.io/os: plan9}}", false)); diff != "" {
		t.Error(diff)
	}

	const tooMany = "{name: a, capacity: {GPU: 4}}, {name: b, capacity: {GPU: 4}}, {name: c}"
	for _, tc := range []struct {
		list    string
		pretend bool
		want    string
	}{
		{"{name: a}, {name: b, capacity: {GPU: 2}}, {name: c}, {name: d, capacity: {GPU: 0}}", false, "2[2 3] 2[0 1] 1[4] 0[] "},
		{tooMany, false, "4[0 1 2 3] 1[4] 0[] "},
		{tooMany, true, "4[0 1 2 3] 4[4] 0[] "},
		{"{name: a}, {host: localhost}, {host: far}", false, "3[0 1 2] 2[3 4] 1[0] "},
	} {
		got := ""
		for _, n := range resolve(tc.list, tc.pretend) {
			got += fmt.Sprintf("%d%v ", n.Capacity[scheduler.GPU], n.GPUs)
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.list, got, tc.want)
		}
	}

	if _, err := Resolve([]Entry{{Name: "a", Host: "ssh://other"}}, machines, false); err == nil {
		t.Error("a host that wasn't discovered gave no error")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{yamlList, plainList, jsonList, "nodes: [{\"\\e\": 1}]", "nodes: &a [*a]", "unix:///a b\n[a]:1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := Parse("n", data)
		if (err == nil) != (len(entries) > 0) {
			t.Fatalf("got %v, %v", entries, err)
		}
		if err != nil && strings.ContainsFunc(err.Error(), func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
			t.Fatalf("the message has a control character: %q", err)
		}
		names := map[string]bool{"": true}
		for _, entry := range entries {
			if names[entry.Name] {
				t.Fatalf("the name of %+v is empty or taken", entry)
			}
			names[entry.Name] = true
			if h, err := parseHost(entry.Host); entry.Host != "" && (err != nil || h.String() != entry.Host) {
				t.Fatalf("%q reads back as %q, %v", entry.Host, h, err)
			}
			if _, err := ssh.Parse(entry.Host); strings.HasPrefix(entry.Host, "ssh://") && err != nil {
				t.Fatalf("the list takes %q, which can't be dialled: %v", entry.Host, err)
			}
			for name, amount := range entry.Capacity {
				if amount < 0 {
					t.Fatalf("%s is %d", name, amount)
				}
			}
		}
	})
}
