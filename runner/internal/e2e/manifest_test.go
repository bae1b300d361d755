package e2e

import (
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// prelude comes before each replica's script, which also has $REPLICA, like worker-1.
//
//	mark GATE    opens a gate
//	await GATE   waits until the test, or a peer, has opened it
//	first GATE   opens it, and is true if it was closed
//	idle         waits to be stopped
//
// The waits end by themselves in ten minutes, in case the tests are killed.
const prelude = `trap 'exit 143' TERM
mark() { touch "$GATES/$1"; }
await() { n=0; until [ -e "$GATES/$1" ]; do [ $((n += 1)) -lt 6000 ] || exit 99; sleep 0.1; done; }
first() { [ ! -e "$GATES/$1" ] && mark "$1"; }
idle() { sleep 600 & wait; }
`

// manifest is a TFJob in the making.
type manifest struct {
	fields map[string]any
}

type replicaSpec struct {
	name          string
	Replicas      int                    `json:"replicas"`
	RestartPolicy string                 `json:"restartPolicy"`
	Template      corev1.PodTemplateSpec `json:"template"`
}

func job(name string, roles ...*replicaSpec) *manifest {
	m := &manifest{fields: map[string]any{"apiVersion": "kubeflow.org/v1", "kind": "TFJob"}}
	for _, r := range roles {
		m.set("spec.tfReplicaSpecs."+r.name, r)
	}
	return m.set("metadata.name", name)
}

// set gives a value to a field outside the roles, like spec.runPolicy.backoffLimit.
func (m *manifest) set(path string, value any) *manifest {
	fields, names := m.fields, strings.Split(path, ".")
	for _, name := range names[:len(names)-1] {
		if fields[name] == nil {
			fields[name] = map[string]any{}
		}
		fields = fields[name].(map[string]any)
	}
	fields[names[len(names)-1]] = value
	return m
}

// role runs a shell script in each replica. It requests nothing, and is never restarted.
func role(name string, replicas int, script string) *replicaSpec {
	r := &replicaSpec{name: name, Replicas: replicas, RestartPolicy: "Never"}
	label := func(name, key string) corev1.EnvVar {
		field := &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['training.kubeflow.org/" + key + "']"}
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: field}}
	}
	r.Template.Spec.Containers = []corev1.Container{{
		Name:  "tensorflow",
		Image: testhost.Busybox,
		// Kubernetes reads $$ as $, and expands nothing in it.
		Command:      []string{"sh", "-c", strings.ReplaceAll(prelude+script, "$", "$$")},
		VolumeMounts: []corev1.VolumeMount{{Name: "gates", MountPath: "/gates"}},
		Resources:    corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}},
		Env: []corev1.EnvVar{
			label("ROLE", "replica-type"), label("INDEX", "replica-index"),
			{Name: "REPLICA", Value: "$(ROLE)-$(INDEX)"}, {Name: "GATES", Value: "/gates"},
		},
	}}
	r.Template.Spec.Volumes = []corev1.Volume{hostPath("gates", gatesPlaceholder)}
	return r
}

// gatesPlaceholder stands for the fixture's directory until the manifest is written.
const gatesPlaceholder = "/GATES-OF-THE-FIXTURE"

func hostPath(name, path string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}
}

func (r *replicaSpec) restart(policy string) *replicaSpec {
	r.RestartPolicy = policy
	return r
}

// with makes any other change, to the pod or its main container.
func (r *replicaSpec) with(change func(pod *corev1.PodSpec, main *corev1.Container)) *replicaSpec {
	change(&r.Template.Spec, r.main())
	return r
}

func (r *replicaSpec) main() *corev1.Container { return &r.Template.Spec.Containers[0] }

func (r *replicaSpec) image(name string) *replicaSpec {
	r.main().Image = name
	return r
}

func (r *replicaSpec) request(name corev1.ResourceName, quantity string) *replicaSpec {
	r.main().Resources.Requests[name] = resource.MustParse(quantity)
	return r
}

func (r *replicaSpec) limit(name corev1.ResourceName, quantity string) *replicaSpec {
	r.main().Resources.Limits[name] = resource.MustParse(quantity)
	return r
}

func (r *replicaSpec) mount(volume corev1.Volume, path string) *replicaSpec {
	r.Template.Spec.Volumes = append(r.Template.Spec.Volumes, volume)
	r.main().VolumeMounts = append(r.main().VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: path})
	return r
}

// file writes a manifest to a new file, and gives its path.
func (f *fixture) file(m *manifest) string {
	f.Helper()
	data, err := yaml.Marshal(m.fields)
	f.must(err)
	file, err := os.CreateTemp(f.dir, "job-*.yaml")
	f.must(err)
	defer file.Close()
	_, err = file.WriteString(strings.ReplaceAll(string(data), gatesPlaceholder, f.path("gates")))
	f.must(err)
	return file.Name()
}
