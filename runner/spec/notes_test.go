package spec

import (
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
)

func TestNotes(t *testing.T) {
	note := func(line int, field, treatment string, warning bool, says string) Note {
		return Note{File: "job.yaml", Line: line, Field: field, Treatment: treatment, Warning: warning, Message: says}
	}
	for name, test := range map[string]struct {
		text string
		want Note
	}{
		"unknown field":       {inContainer("comand: [a]"), note(14, containerPath+".comand", Unknown, true, `did you mean "command"`)},
		"field case":          {inWorker("RestartPolicy: Never"), note(14, workerPath+".RestartPolicy", Unknown, true, `"restartPolicy"`)},
		"unknown role":        {inRoles(roleLine("Chiefs", "")), note(14, rolesPath+".Chiefs", Unknown, true, `did you mean "Chief"`)},
		"empty role":          {inRoles("PS:"), note(14, rolesPath+".PS", Ignored, true, "empty")},
		"duplicate key":       {inWorker("replicas: 3"), note(14, workerPath+".replicas", Changed, true, "line 8")},
		"merge after key":     {inWorker("<<: {replicas: 3}"), note(14, workerPath+".replicas", Changed, true, "line 8")},
		"pod policy":          {inPod("restartPolicy: OnFailure"), note(14, podPath+".restartPolicy", Changed, true, "Never")},
		"same pod policy":     {inPod("restartPolicy: Never"), note(14, podPath+".restartPolicy", Changed, false, "same")},
		"never succeeds":      {inWorker("restartPolicy: Always"), note(14, workerPath+".restartPolicy", Changed, true, "never succeed")},
		"plain sidecar":       {inPod("- {name: b, image: b}"), note(14, podPath+".containers[1]", Changed, true, "for ever")},
		"old policy place":    {inSpec("backoffLimit: 2"), note(14, "spec.backoffLimit", Changed, true, "spec.runPolicy.backoffLimit")},
		"old version":         {edit("/v1", "/v1beta2"), note(1, "apiVersion", Changed, true, "kubeflow.org/v1")},
		"generateName":        {edit("name: mnist", "generateName: m-"), note(4, "metadata.generateName", Changed, false, "m-x7k2p")},
		"long pod name":       {edit("mnist", strings.Repeat("m", 60)), note(7, workerPath, Changed, true, "63")},
		"zero ttl":            {inSpec("runPolicy: {ttlSecondsAfterFinished: 0}"), note(14, "spec.runPolicy.ttlSecondsAfterFinished", Ignored, false, "history")},
		"minAvailable":        {inSpec("runPolicy: {schedulingPolicy: {minAvailable: 1}}"), note(14, "spec.runPolicy.schedulingPolicy.minAvailable", Ignored, false, "whole gang")},
		"service account":     {inPod("serviceAccountName: a"), note(14, podPath+".serviceAccountName", Ignored, false, "no account")},
		"nested field":        {inContainer("securityContext: {procMount: Unmasked}"), note(14, containerPath+".securityContext.procMount", Ignored, false, "/proc")},
		"volume":              {inPod("volumes: [{name: a, gitRepo: {repository: r}}]"), note(14, podPath+".volumes[0].gitRepo", Changed, true, "-v")},
		"volume name":         {inPod("volumes: [{name: my_data}]"), note(14, podPath+".volumes[0].name", Changed, true, "not on a cluster")},
		"token":               {inPod("volumes: [{name: a, projected: {sources: [{serviceAccountToken: {path: t}}]}}]"), note(14, podPath+".volumes[0].projected.sources[0].serviceAccountToken", Ignored, false, "cluster")},
		"storage":             {inContainer("resources: {limits: {ephemeral-storage: 1Gi, amd.com/gpu: 1}}"), note(14, containerPath+".resources.limits.ephemeral-storage", Ignored, false, "not enforced")},
		"selector":            {inPod("nodeSelector: {a: b}"), note(14, podPath+".nodeSelector", Ignored, false, "node list")},
		"host network":        {inPod("hostNetwork: true"), note(14, podPath+".hostNetwork", Changed, true, "ClusterFirstWithHostNet")},
		"operator's variable": {inContainer("env: [{name: TF_CONFIG, value: a}]"), note(14, containerPath+".env[0]", Ignored, false, "wins")},
		"sparse PS":           {jobOf("TFJob", "enableDynamicWorker: true", "PS=2", "Worker=1"), note(5, "spec.enableDynamicWorker", Changed, true, "outside its own list")},
		"absent class":        {inPod("priorityClassName: high"), note(14, podPath+".priorityClassName", Ignored, false, "--priority")},
		"pull secret":         {inPod("imagePullSecrets: [{name: hub}]"), note(14, podPath+".imagePullSecrets[0]", Missing, false, "credentials")},
		"no rendezvous":       {jobOf("PyTorchJob", "", "Worker=2"), note(7, "spec.pytorchReplicaSpecs.Worker", Changed, true, "no rank")},
		"role case":           {jobOf("JAXJob", "", "worker=2"), note(7, "spec.jaxReplicaSpecs.worker", Changed, true, "cluster refuses")},
		"no launcher":         {jobOf("PyTorchJob", `nprocPerNode: "2"`, "Master=1"), note(5, "spec.nprocPerNode", Changed, true, "torchrun")},
		"too few for elastic": {jobOf("PyTorchJob", "elasticPolicy: {minReplicas: 3}", "Worker=2"), note(7, "spec.pytorchReplicaSpecs.Worker.replicas", Changed, true, "waits for 3")},
		"Master's count":      {jobOf("XGBoostJob", "", "Master=null"), note(7, "spec.xgbReplicaSpecs.Master.replicas", Changed, true, "replicas: 1")},
		"other GPU":           {inContainer("resources: {limits: {alpha.kubernetes.io/nvidia-gpu: 1}}"), note(14, containerPath+".resources.limits[alpha.kubernetes.io/nvidia-gpu]", Ignored, true, "nvidia.com/gpu")},
		"millibytes":          {inContainer("resources: {limits: {memory: 512m}}"), note(14, containerPath+".resources.limits.memory", Changed, true, `"Mi"`)},
		"other kind":          {base + "---\nkind: Service\n", note(15, "kind", Ignored, false, "Service")},
		"misspelt kind":       {base + "---\nkind: ConfigMaps\n", note(15, "kind", Unknown, true, `"ConfigMap"`)},
		"in a list":           {"kind: List\nitems:\n- " + strings.ReplaceAll(inPod("hostUsers: false"), "\n", "\n  "), note(16, podPath+".hostUsers", Ignored, false, "user namespace")},
		"Latin-1":             {base + "# caf\xe9\n", note(14, "", Changed, true, "UTF-8")},
	} {
		t.Run(name, func(t *testing.T) {
			notes := mustLoad(t, test.text).Notes
			if len(notes) == 1 && strings.Contains(notes[0].Message, test.want.Message) {
				notes[0].Message = test.want.Message
			}
			if diff := cmp.Diff([]Note{test.want}, notes); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestSupportTableHasEveryField(t *testing.T) {
	required := []reflect.Type{
		reflect.TypeFor[runPolicy](), reflect.TypeFor[SchedulingPolicy](), reflect.TypeFor[replicaSpec](),
		reflect.TypeFor[corev1.PodSpec](), reflect.TypeFor[corev1.Container](),
		reflect.TypeFor[corev1.VolumeMount](), reflect.TypeFor[corev1.Volume](),
	}
	for _, k := range kinds {
		required = append(required, reflect.TypeOf(k.newSpec()).Elem())
	}
	for _, typ := range required {
		if supportTable[typ] == nil {
			t.Errorf("%v is not in the table", typ)
		}
	}
	for typ, rows := range supportTable {
		if diff := cmp.Diff(sortedKeys(document.Fields(typ)), sortedKeys(rows)); diff != "" {
			t.Errorf("%v (-type +table):\n%s", typ, diff)
		}
	}
}

func TestNodeListHandlesRequiredRules(t *testing.T) {
	text := inPod("nodeSelector: {a: b}", "tolerations: [{operator: Exists}]", "affinity:",
		"  nodeAffinity: {"+requiredTerms+": {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}, "+preferredTerms+": [{weight: 1}]}",
		"  podAntiAffinity: {"+requiredTerms+": [{topologyKey: kubernetes.io/hostname}, {topologyKey: zone}]}")
	input, err := loadWith(Options{NodeList: true}, text)
	if err != nil {
		t.Fatal(err)
	}
	wantNoted(t, input, podPath+".affinity.nodeAffinity."+preferredTerms, podPath+".affinity.podAntiAffinity."+requiredTerms+"[1].topologyKey")
	wantNoted(t, mustLoad(t, text), podPath+".nodeSelector", podPath+".tolerations", podPath+".affinity")
}

func TestStrictRefusesOnlyWarnings(t *testing.T) {
	if _, err := loadWith(Options{Strict: true}, inPod("serviceAccountName: a")); err != nil {
		t.Error(err)
	}
	_, err := loadWith(Options{Strict: true}, inContainer("comand: [a]"))
	wantProblem(t, err, containerPath+".comand", `did you mean "command"`)
}
