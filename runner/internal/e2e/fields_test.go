package e2e

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// Pods' fields are far shorter in YAML than as Go values. These helpers take
// the inside of a flow mapping, like `workingDir: /data, env: [{name: A, value: b}]`.

func readFields(into any, fields string) {
	if err := yaml.UnmarshalStrict([]byte("{"+strings.ReplaceAll(fields, "\t", " ")+"}"), into); err != nil {
		panic(err)
	}
}

// extend sets a container's fields, and adds to its variables and mounts.
func extend(c *corev1.Container, fields string) {
	env, mounts := c.Env, c.VolumeMounts
	c.Env, c.VolumeMounts = nil, nil
	readFields(c, fields)
	c.Env, c.VolumeMounts = slices.Concat(env, c.Env), slices.Concat(mounts, c.VolumeMounts)
}

// container extends the main container.
func (r *replicaSpec) container(fields string) *replicaSpec {
	extend(r.main(), fields)
	return r
}

// pod sets the pod's fields, and adds to its volumes.
func (r *replicaSpec) pod(fields string) *replicaSpec {
	pod := &r.Template.Spec
	volumes := pod.Volumes
	pod.Volumes = nil
	readFields(pod, fields)
	pod.Volumes = slices.Concat(volumes, pod.Volumes)
	return r
}

// before adds an init container, which `restartPolicy: Always` makes a sidecar.
func (r *replicaSpec) before(name, script, fields string) *replicaSpec {
	r.Template.Spec.InitContainers = append(r.Template.Spec.InitContainers, scripted(name, script, fields))
	return r
}

// beside adds a plain container.
func (r *replicaSpec) beside(name, script, fields string) *replicaSpec {
	r.Template.Spec.Containers = append(r.Template.Spec.Containers, scripted(name, script, fields))
	return r
}

func scripted(name, script, fields string) corev1.Container {
	c := role("", 1, script).container(fields).main()
	c.Name = name
	return *c
}

// object writes a ConfigMap or Secret to a file of that name, and gives its path.
func (f *fixture) object(kind, name, fields string) string {
	f.Helper()
	return f.write(name+".yaml", "apiVersion: v1\nkind: "+kind+"\nmetadata: {name: "+name+"}\n"+fields+"\n")
}

// logIs compares a replica's whole log with some lines.
func (f *fixture) logIs(job, replica string, lines ...string) {
	f.Helper()
	f.equal(replica+"'s log", f.ok("logs", job, replica), strings.Join(lines, "\n")+"\n")
}

// lastWords are the messages of each replica's last attempt.
func (f *fixture) lastWords(job string) map[string]string {
	f.Helper()
	type attempt struct{ Message string }
	type replica struct {
		Name     string
		Attempts []attempt
	}
	messages := map[string]string{}
	for _, r := range decode[struct{ Status struct{ Replicas []replica } }](f, f.ok("status", job, "-o", "json")).Status.Replicas {
		for _, a := range r.Attempts {
			messages[r.Name] = strings.TrimSpace(a.Message)
		}
	}
	return messages
}

// logWith waits until a replica's log has some text, and gives all of it.
func (f *fixture) logWith(job, replica, text string) (log string) {
	f.Helper()
	f.until(replica+" to print "+text, func() bool {
		log = f.ok("logs", job, replica)
		return strings.Contains(log, text)
	})
	return log
}
