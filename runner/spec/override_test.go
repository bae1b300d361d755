package spec

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

var everyOverride = Overrides{
	Name: "local", Replicas: []string{"WORKER=1"}, Images: []string{"mine:dev"}, Env: []string{"B=2", "A=$(HOME)=hunter2"},
	Volumes: []string{"/srv/a:b:/c/:ro", "/srv/out:/out:rw"}, User: "1000:100", ShmSize: "1g",
}

func mustOverride(t *testing.T, o Overrides, documents ...string) *Input {
	t.Helper()
	input, err := loadWith(Options{Overrides: o, Strict: true}, documents...)
	if err != nil {
		t.Fatal(err)
	}
	return input
}

func mainContainer(input *Input) *corev1.Container {
	return input.Job.container(roleWorker, input.Job.MainContainer())
}

func TestOverridesGiveTheJobThatTheyDescribe(t *testing.T) {
	written := edit("mnist", "{{ .Release.Name }}", "trainer:1", "<your image>") + `            env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]
            volumeMounts: [{name: conf, mountPath: /c}, {name: data, mountPath: /out}]
          initContainers: [{name: init, image: init:1, volumeMounts: [{name: data, mountPath: /in}]}]
          volumes: [{name: conf, configMap: {name: c}}, {name: data, persistentVolumeClaim: {claimName: p}}]
`
	input := mustOverride(t, everyOverride, written)
	pod := input.Job.Roles[0].Template.Spec
	mounts := fmt.Sprintf("{name: %s, mountPath: /c, readOnly: true}, {name: %s, mountPath: /dev/shm}, {name: %s, mountPath: /out}",
		pod.Volumes[1].Name, pod.Volumes[2].Name, pod.Volumes[3].Name)
	const user = "securityContext: {runAsUser: 1000, runAsGroup: 100}"
	want := edit("mnist", "local", "trainer:1", "mine:dev", "replicas: 2", "replicas: 1") + fmt.Sprintf(`            env: [{name: A, value: "$$(HOME)=hunter2"}, {name: B, value: "2"}]
            %[1]s
            volumeMounts: [%[2]s]
          initContainers: [{name: init, image: init:1, %[1]s, volumeMounts: [{name: data, mountPath: /in}, %[2]s]}]
          volumes:
          - {name: data, persistentVolumeClaim: {claimName: p}}
          - {name: %[3]s, hostPath: {path: "/srv/a:b"}}
          - {name: %[4]s, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
          - {name: %[5]s, hostPath: {path: /srv/out}}
`, user, mounts, pod.Volumes[1].Name, pod.Volumes[2].Name, pod.Volumes[3].Name)
	wantEqual(t, "difference", strings.Join(Diff(mustLoad(t, want).Job, input.Job), "\n"), "")
	wantEqual(t, "missing", len(input.Missing), 0)
	wantSameJob(t, mustOverride(t, everyOverride, mustManifest(t, input)).Job, input.Job)

	notes := fmt.Sprint(input.Notes)
	for _, flag := range []string{flagName, flagReplicas, flagImage, flagEnv, flagVolume, flagUser, flagShmSize} {
		wantEqual(t, "a note names "+flag, strings.Contains(notes, flag), true)
	}
	wantEqual(t, "a note has the value", strings.Contains(notes, "hunter2"), false)
}

func TestImageOverride(t *testing.T) {
	for old, want := range map[string]string{"trainer:1": "b", "trainer": "b", "docker.io/library/trainer:1": "b", "init:1": "a"} {
		input := mustOverride(t, Overrides{Images: []string{old + "=b", "a"}}, inPod("initContainers: [{name: init, image: init:1}]"))
		wantEqual(t, old, mainContainer(input).Image, want)
		wantEqual(t, "the new image's pull policy", mainContainer(input).ImagePullPolicy, corev1.PullAlways)
	}
	wantEqual(t, "placeholder", mainContainer(mustOverride(t, Overrides{Images: []string{"${IMAGE}=b"}}, edit("trainer:1", "${IMAGE}"))).Image, "b")
	wantEqual(t, "no name", mustOverride(t, Overrides{Name: "a"}, edit("metadata:\n  name: mnist\n", "")).Job.Name, "a")
}

func TestShmSizes(t *testing.T) {
	for size, want := range map[string]string{"512m": "512Mi", "1.5g": "1536Mi", "2GB": "2Gi", "2GiB": "2Gi", "64k": "64Ki", "2Gi": "2Gi", "1G": "1G", "1024": "1Ki"} {
		volume := mustOverride(t, Overrides{ShmSize: size}, base).Job.Roles[0].Template.Spec.Volumes[0]
		wantEqual(t, size, volume.EmptyDir.SizeLimit.String(), want)
	}
}

func TestReplicasWidenElasticBounds(t *testing.T) {
	job := mustOverride(t, Overrides{Replicas: []string{"worker=2"}}, jobOf("PyTorchJob", "elasticPolicy: {minReplicas: 8}", "Worker=8")).Job
	wantEqual(t, "nodes", operatorEnv(job, Replica{"worker", 0}, "")["PET_NNODES"], "2:8")
}

func TestBadOverridesNameTheFlag(t *testing.T) {
	for _, test := range []struct {
		o           Overrides
		field, says string
	}{
		{Overrides{Name: "My_Job"}, flagName, "lower-case"},
		{Overrides{Replicas: []string{"worker"}}, flagReplicas, "ROLE=N"},
		{Overrides{Replicas: []string{"worker=2001"}}, flagReplicas, "2000"},
		{Overrides{Replicas: []string{"workers=1"}}, flagReplicas, `did you mean "Worker"`},
		{Overrides{Replicas: []string{"worker=0"}}, workerPath + ".replicas", flagReplicas},
		{Overrides{Images: []string{"A B"}}, flagImage, "lower case"},
		{Overrides{Images: []string{"trainer:2=b"}}, flagImage, `it has "trainer:1"`},
		{Overrides{Env: []string{"hunter2"}}, flagEnv, "variable 1 is not"},
		{Overrides{Env: []string{"A=hunter2\xff"}}, flagEnv, "UTF-8"},
		{Overrides{Volumes: []string{"/a"}}, flagVolume, "DIR:PATH"},
		{Overrides{Volumes: []string{"/a:/b:z"}}, flagVolume, "DIR:PATH"},
		{Overrides{Volumes: []string{"/a:/b/.."}}, flagVolume, "whole image"},
		{Overrides{Volumes: []string{"/a:/dev/shm"}, ShmSize: "1g"}, flagVolume, flagShmSize},
		{Overrides{User: "me"}, flagUser, "UID"},
		{Overrides{User: "1:"}, flagUser, "UID"},
		{Overrides{ShmSize: "0"}, flagShmSize, "512m"},
		{Overrides{ShmSize: "999999999999999t"}, flagShmSize, "1Pi"},
	} {
		_, err := loadWith(Options{Overrides: test.o}, base)
		wantProblem(t, err, test.field, test.says)
		wantEqual(t, "the value is repeated", strings.Contains(err.Error(), "hunter2"), false)
	}
}

func TestProblemsKeepTheirPlaceAfterAVolumeIsDropped(t *testing.T) {
	text := inContainer("volumeMounts: [{name: a, mountPath: /a}]") + "          volumes: [{name: a}, {name: b, emptyDir: {medium: Tape}}]\n"
	_, err := loadWith(Options{Overrides: Overrides{Volumes: []string{"/x:/a"}}}, text)
	wantProblem(t, err, podPath+".volumes[1].emptyDir.medium", "Memory")
}
