package pod

import (
	"io/fs"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

const objects = `
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: cm}, data: {RATE: "0.1", REF: "$(RATE)"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: sec}, stringData: {token: hunter2}}
`

// gang has two workers of a pod spec, which is given without its outer braces.
func gang(t *testing.T, podSpec string) *Gang {
	t.Helper()
	text := objects + "---\n{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: j, namespace: ns}, spec: {tfReplicaSpecs: " +
		"{Worker: {replicas: 2, template: {metadata: {labels: {team: a}}, spec: {" + podSpec + "}}}}}}"
	text = strings.ReplaceAll(text, "{MAIN", "{name: tensorflow, image: i")
	input, err := spec.Load([]spec.File{{Name: "job.yaml", Data: []byte(text)}}, spec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return &Gang{
		Job: input.Job, Objects: input.Objects, Local: Local{Isolated: true}, Subnet: netip.MustParsePrefix("10.9.0.0/24"),
		Replicas:    []store.Replica{{Role: "worker", Node: "n"}, {Role: "worker", Index: 1, Node: "n", GPUs: []string{"A", "B", "C"}}},
		Allocatable: map[string]corev1.ResourceList{"n": {"cpu": resource.MustParse("8"), "memory": resource.MustParse("16Gi")}},
	}
}

func describe(g *Gang, name string) (engine.Container, error) {
	return g.Container(engine.ID{Run: "1r", Role: "worker", Index: 1, Container: name, Attempt: 1})
}

func container(t *testing.T, g *Gang, name string) engine.Container {
	t.Helper()
	c, err := describe(g, name)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func wantEnv(t *testing.T, c engine.Container, want ...string) {
	t.Helper()
	for _, v := range want {
		if !slices.Contains(c.Env, v) {
			t.Errorf("no %s in %q", v, c.Env)
		}
	}
}

func TestExpansion(t *testing.T) {
	env := &environment{values: map[string]string{"A": "1", "LOOP": "$(A)", "EMPTY": ""}}
	for text, want := range map[string]string{
		"$(A)-$(A)": "1-1", "$(LOOP)": "$(A)", "$(NONE)": "$(NONE)", "x$(EMPTY)y": "xy", "$$(A)": "$(A)", "$$$(A)": "$1",
		"echo $$": "echo $", "$A ${A}": "$A ${A}", "$(A": "$(A", "end$": "end$", "$($(A))": "$($(A))", "$() $(A)": "$() 1", "$(a $$": "$(a $",
	} {
		if got := env.expand(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestEnvOrderAndScope(t *testing.T) {
	c := container(t, gang(t, `containers: [{MAIN, args: ["$(LATE)", "$(TF_CONFIG)"],
		envFrom: [{configMapRef: {name: cm}}, {prefix: S_, secretRef: {name: sec}}, {configMapRef: {name: absent, optional: true}}],
		env: [{name: EARLY, value: "$(RATE) $(LATE) $(TF_CONFIG)"}, {name: RATE, value: "2"}, {name: LATE, value: "$(RATE)"}, {name: TF_CONFIG, value: mine},
			{name: KEY, valueFrom: {secretKeyRef: {name: sec, key: token}}}, {name: RATE, valueFrom: {configMapKeyRef: {name: cm, key: none, optional: true}}}]}]`), "tensorflow")
	config := `{"cluster":{"worker":["j-worker-0.ns.svc:2222","j-worker-1.ns.svc:2222"]},"task":{"type":"worker","index":1},"environment":"cloud"}`
	wantEnv(t, c, "EARLY=0.1 $(LATE) $(TF_CONFIG)", "RATE=2", "REF=$(RATE)", "S_token=hunter2", "KEY=hunter2", "TF_CONFIG="+config)
	equal(t, c.Args, []string{"2", config})
}

func TestDownwardAPI(t *testing.T) {
	c := container(t, gang(t, `containers: [{MAIN, resources: {requests: {cpu: 250m}}, env: [
		{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}},
		{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}},
		{name: HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}},
		{name: INDEX, valueFrom: {fieldRef: {fieldPath: "metadata.labels['training.kubeflow.org/replica-index']"}}},
		{name: CORES, valueFrom: {resourceFieldRef: {resource: requests.cpu}}},
		{name: MILLI, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}},
		{name: ASKED, valueFrom: {resourceFieldRef: {resource: requests.memory}}},
		{name: MOST, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Gi}}}]}]`), "tensorflow")
	wantEnv(t, c, "POD=j-worker-1", "IP=10.9.0.3", "HOST=10.9.0.1", "INDEX=1", "CORES=1", "MILLI=250", "ASKED=0", "MOST=16")
}

func TestContainersShareOutTheReplicasGPUs(t *testing.T) {
	g := gang(t, `initContainers: [{name: warm, image: i, resources: {limits: {nvidia.com/gpu: 3}}}],
		containers: [{name: none, image: i}, {MAIN, resources: {limits: {nvidia.com/gpu: 2}}}, {name: side, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]`)
	for name, want := range map[string]string{"warm": "ABC", "none": "", "tensorflow": "AB", "side": "C"} {
		equal(t, name+":"+strings.Join(container(t, g, name).GPUs, ""), name+":"+want)
	}
	const growth = "TF_FORCE_GPU_ALLOW_GROWTH=true"
	if slices.Contains(container(t, g, "tensorflow").Env, growth) {
		t.Error("memory growth is on with no sharing")
	}
	g.GPUShare = 2
	wantEnv(t, container(t, g, "tensorflow"), growth)
}

func TestProjectedVolume(t *testing.T) {
	g := gang(t, `securityContext: {fsGroup: 7}, containers: [{MAIN, volumeMounts: [{name: all, mountPath: /all}]}],
		volumes: [{name: all, projected: {defaultMode: 0400, sources: [
			{configMap: {name: cm, items: [{key: RATE, path: conf/rate, mode: 0755}]}}, {secret: {name: sec}},
			{downwardAPI: {items: [{path: team, fieldRef: {fieldPath: "metadata.labels['team']"}}]}}]}}]`)
	want := &engine.Volume{Name: "worker-1.all.0", Memory: true, Mode: fs.ModePerm | fs.ModeSetgid, Group: 7, Files: []engine.File{
		{Path: "conf/rate", Mode: 0o755, Data: []byte("0.1")}, {Path: "team", Mode: 0o440, Data: []byte("a")}, {Path: "token", Mode: 0o440, Data: []byte("hunter2")},
	}}
	equal(t, container(t, g, "tensorflow").Mounts, []engine.Mount{{Path: "/all", ReadOnly: true, Volume: want}})
	equal(t, container(t, g, engine.Holder).Mounts[0].Volume, want)
}

func TestAMemoryVolumeGetsTheSmallestBound(t *testing.T) {
	for settings, want := range map[[2]string]int64{
		{"", ""}: 16 << 30, {"", "sizeLimit: 1Gi"}: 1 << 30, {"memory: 512Mi", "sizeLimit: 1Gi"}: 512 << 20,
	} {
		g := gang(t, `containers: [{MAIN, resources: {limits: {`+settings[0]+`}}, volumeMounts: [{name: shm, mountPath: /dev/shm}]}],
			volumes: [{name: shm, emptyDir: {medium: Memory, `+settings[1]+`}}]`)
		equal(t, container(t, g, "tensorflow").Mounts[0].Volume.Size, want)
	}
}

func TestWhatTheKubeletWouldNeverStartIsRefused(t *testing.T) {
	mount := func(value string) string {
		return `volumes: [{name: v, emptyDir: {}}], containers: [{MAIN, env: [{name: D, value: "` + value + `"}], volumeMounts: [{name: v, mountPath: /v, subPathExpr: "a/$(D)"}]}]`
	}
	doubling := "env: [{name: A, value: x}" + strings.Repeat(`, {name: A, value: "$(A)$(A)"}`, 60) + "]"
	wide := "env: [{name: A, value: " + strings.Repeat("x", 1<<16) + `}], args: ["` + strings.Repeat("$(A)", 1100) + `"]`
	files := strings.Repeat("{path: a, fieldRef: {fieldPath: metadata.annotations}},", 132_000)
	for podSpec, want := range map[string]string{
		"volumes: [{name: v, downwardAPI: {items: [" + files + "]}}], containers: [{MAIN, volumeMounts: [{name: v, mountPath: /v}]}]": "limit of 64 MiB",

		"containers: [{MAIN, " + doubling + "}]": "limit of 64 MiB",
		"containers: [{MAIN, " + wide + "}]":     "limit of 64 MiB",
		mount("../.."):                           "leads out of the volume",
		mount(""):                                "unset or empty",
		`securityContext: {runAsNonRoot: true}, containers: [{MAIN}]`: "set runAsUser",
	} {
		g := gang(t, podSpec)
		g.Images = map[string]Image{"i": {ID: "sha256:1"}}
		if _, err := describe(g, "tensorflow"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	equal(t, container(t, gang(t, mount("b")), "tensorflow").Mounts[0].SubPath, "a/b")
}

func TestARehearsalsContainersShareTheLimitOnText(t *testing.T) {
	text := "env: [{name: A, value: " + strings.Repeat("x", 1<<16) + `}], args: ["` + strings.Repeat("$(A)", 600) + `"]`
	g := gang(t, "containers: [{MAIN, "+text+"}, {name: b, image: i, "+text+"}, {name: c, image: i, "+text+"}]")
	containers, problems := g.Rehearse("1")
	if len(containers) != 1 || len(problems) != 1 || !strings.Contains(problems[0].Error(), "container b: it takes the job's") {
		t.Errorf("got %d containers and %v, want one, and the second refused", len(containers), problems)
	}
}

func TestOnTheHostsNetworkPeersHaveTheirReservedPorts(t *testing.T) {
	g := gang(t, `containers: [{MAIN}]`)
	g.Subnet, g.Replicas[0].Port, g.Replicas[1].Port = netip.Prefix{}, 20001, 20007
	if config := g.Injected(spec.Replica{Role: "worker"})["TF_CONFIG"]; !strings.Contains(config, `["127.0.0.1:20001","127.0.0.1:20007"]`) {
		t.Error(config)
	}
}
