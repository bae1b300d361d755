package replay

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/spec"
)

func load(t *testing.T, incident *Incident, request runner.Request) *spec.Input {
	t.Helper()
	rerun, err := incident.Rerun(request, true)
	must(t, err)
	input, err := spec.Load(rerun.Request.Files, spec.Options{})
	must(t, err)
	return input
}

// essence is what each replica runs, with the variables that tfrun would add.
func essence(job *spec.Job) map[string]any {
	all := map[string]any{"kind": job.Kind}
	for _, replica := range job.Replicas() {
		pod := job.Role(replica.Role).Template.Spec
		all[replica.String()] = []int{len(pod.InitContainers), len(pod.Volumes)}
		for _, c := range pod.Containers {
			all[replica.String()+"/"+c.Name] = []any{c.Image, c.Command, append(append([]corev1.EnvVar{}, c.Env...), job.Env(replica, c.Name, nil)...)}
		}
	}
	return all
}

func TestRebuiltJobIsTheOneApplied(t *testing.T) {
	dirs, _ := filepath.Glob(recorded + "/*")
	for _, dir := range dirs {
		name := filepath.Base(dir)
		if strings.HasPrefix(name, "reject-") {
			continue
		}
		t.Run(name, func(t *testing.T) {
			applied, err := spec.Load([]spec.File{{Name: "job.yaml", Data: []byte(read(t, dir, "job.yaml"))}}, spec.Options{})
			must(t, err)
			equal(t, "from the whole dump", essence(load(t, open(t, dir+"/dump.yaml"), runner.Request{}).Job), essence(applied.Job))
			fromPods, err := openText(list(ofKind(items(t, name), "Pod")), "")
			must(t, err)
			equal(t, "from its pods", essence(load(t, fromPods, runner.Request{}).Job), essence(applied.Job))
		})
	}
}

func TestPodsOutrankTheTemplate(t *testing.T) {
	const digest = "registry.example/train@sha256:abc"
	incident := newCluster(2, "Never", 9).pod(0, running(1)).pod(1, exited(1, "Error", 8)+", imageID: 'docker-pullable://"+digest+"'",
		`spec: {containers: [{name: tensorflow, image: "train:2", envFrom: [{configMapRef: {name: a}}, {configMapRef: {name: b}}]}, {name: istio-proxy, image: proxy}]}`).
		add(parse(`{kind: ConfigMap, metadata: {name: a, namespace: ml}, data: {FROM: dump}}`)).
		add(parse(`{kind: ConfigMap, metadata: {name: b, namespace: ml}, data: {FROM: dump}}`)).open(t)
	input := load(t, incident, runner.Request{Files: []spec.File{{Name: "b.yaml", Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {FROM: file}}")}}})
	containers := input.Job.Roles[0].Template.Spec.Containers
	equal(t, "the containers", []any{len(containers), containers[0].Image}, []any{1, "train:2"})
	equal(t, "the ConfigMaps", string(input.Objects.ConfigMaps["a"]["FROM"])+" "+string(input.Objects.ConfigMaps["b"]["FROM"]), "dump file")

	rerun, err := incident.Rerun(runner.Request{}, false)
	must(t, err)
	equal(t, "the images preferred", rerun.Request.PreferImages, map[string]string{"train:2": digest})
	rerun, err = incident.Rerun(runner.Request{Overrides: spec.Overrides{Images: []string{"train:2"}}}, false)
	must(t, err)
	equal(t, "those preferred over the user's", len(rerun.Request.PreferImages), 0)
}

func TestHostAccessNeedsLeave(t *testing.T) {
	const mount = `containers: [{name: tensorflow, image: a, volumeMounts: [{name: v, mountPath: /data}]}], volumes: [{name: v, hostPath: {path: /srv}}]`
	with := func(fields string) *Incident {
		return newCluster(1, "Never", 0).pod(0, running(1), "spec: {"+fields+"}").open(t)
	}
	for field, fields := range map[string]string{
		"hostPath": mount, "hostNetwork": "hostNetwork: true", "hostPID": "hostPID: true", "hostIPC": "hostIPC: true",
		"privileged":     "initContainers: [{name: a, image: a, securityContext: {privileged: true}}]",
		"SYS_ADMIN":      "containers: [{name: tensorflow, image: a, securityContext: {capabilities: {add: [IPC_LOCK, SYS_ADMIN]}}}]",
		"seccompProfile": "securityContext: {seccompProfile: {type: Unconfined}}",
	} {
		_, err := with(fields).Rerun(runner.Request{}, false)
		if err == nil {
			t.Fatalf("%s is allowed", field)
		}
		contains(t, err.Error(), field, "--allow-host")
		lacks(t, err.Error(), "IPC_LOCK")
		_, err = with(fields).Rerun(runner.Request{}, true)
		must(t, err)
	}
	_, err := with(mount).Rerun(runner.Request{Overrides: spec.Overrides{Volumes: []string{"/mine:/data"}}}, false)
	must(t, err)
}

func TestCredentialsAreMasked(t *testing.T) {
	const password, token = "correct-horse", "battery-staple"
	incident := newCluster(1, "Never", 9).pod(0, exited(1, "Error", 8), `spec: {containers: [{name: tensorflow, image: a, args: [login, `+password+`],
		env: [{name: DB_PASSWORD, value: `+password+`}], envFrom: [{configMapRef: {name: a}}]}]}`).
		add(parse(`{kind: ConfigMap, metadata: {name: a, namespace: ml}, data: {API_TOKEN: %s}}`, token)).
		event(0, 5, "Noted", "tried "+password).log(0, "ValueError: neither "+password+" nor "+token).open(t)
	var shown strings.Builder
	must(t, WriteHTML(&shown, incident.Report))
	must(t, json.NewEncoder(&shown).Encode(incident.Report))
	contains(t, shown.String(), "neither *** nor ***", "tried ***")

	rerun, err := incident.Rerun(runner.Request{Overrides: spec.Overrides{Env: []string{"MY_SECRET=mine-alone"}}}, false)
	must(t, err)
	export, err := rerun.Export(t.TempDir(), []string{"--env", "MY_SECRET=mine-alone"}, func(args ...string) string { return strings.Join(args, " ") })
	must(t, err)
	equal(t, "the command", export.Command, "up job.yaml credentials.yaml --env MY_SECRET")
	for _, path := range export.Files {
		shown.WriteString(read(t, path))
	}
	lacks(t, shown.String(), password, token, "mine-alone")
	equal(t, "what the job gets", string(load(t, incident, runner.Request{}).Objects.Secrets["replay-credentials"]["DB_PASSWORD"]), password)
}
