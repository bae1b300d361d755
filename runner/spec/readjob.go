package spec

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tfrun/tfrun/runner/internal/document"
)

const (
	cleanNone         = "None"
	managedByOperator = "kubeflow.org/training-operator"
)

// readInput reads the job and what came with it. The result means nothing if a problem was reported.
func (l *loader) readInput() *Input {
	r, at, t := l.job.reader, l.job.at, l.kind.traits()
	specAt := at.Key("spec")
	for _, key := range []string{"replicaSpecs", "replica_specs"} {
		if old := specAt.Key(key); old.Is(document.List) && !specAt.Key(t.rolesKey).Set() {
			r.refuse(old, "is the list form of 2017, which tfrun doesn't read; write spec.%s, a map by role, with apiVersion %s", t.rolesKey, apiVersion)
			r.refuseUnrendered(at)
			return nil
		}
	}
	if !r.checkContainerCount(specAt.Key(t.rolesKey)) {
		at.Break()
		return nil
	}
	objects := readCatalogue(l.objects, at.Key("metadata", "namespace").Text())
	l.rewrite(objects.ranges)

	in := &Input{File: printable(r.file), companions: objects.companions}
	places := r.readJob(in, l.kind, at, l.opts)
	resolver := resolver{reader: r, catalogue: objects, in: in, reported: map[string]bool{}}
	for i, role := range in.Job.Roles {
		pod, podAt := &in.Job.Roles[i].Template.Spec, places[role.Name].Key("template", "spec")
		for _, limits := range objects.ranges {
			limits.check(r, pod, podAt)
		}
		if role.Replicas > 0 {
			resolver.resolvePod(pod, podAt)
		}
	}
	objects.readPriority(r, in, specAt, places)
	in.Missing = r.missing
	return in
}

// rewrite makes every change to the job's document that comes before it is decoded.
func (l *loader) rewrite(ranges []limitRange) {
	r, at, t := l.job.reader, l.job.at, l.kind.traits()
	pods := podsOf(at.Key("spec", t.rolesKey))
	if group, _, grouped := strings.Cut(at.Key("apiVersion").Text(), "/"); grouped && group != apiGroup {
		for _, pod := range pods {
			r.adoptMain(t, pod)
		}
	}
	r.applyEdits(l.edits, l.flags, t, at)
	for _, pod := range pods {
		for _, container := range containersOf(pod) {
			for _, limits := range ranges {
				limits.applyDefaults(r, container)
			}
		}
	}
}

// readJob decodes, checks and normalises a job.
func (r *reader) readJob(in *Input, k kind, at *place, opts Options) rolePlaces {
	t, specAt := k.traits(), at.Key("spec")
	rolesAt := specAt.Key(t.rolesKey)
	written := object{Spec: k.newSpec()}
	document.Decode(at, &written, r)
	roles, policies := written.Spec.shared()
	oneOf(r, at.Key("kind"), written.Kind, t.name)
	if written.APIVersion == "" {
		r.require(at.Key("apiVersion"), "add apiVersion: %s", apiVersion)
	} else if written.APIVersion != apiVersion {
		r.warn(at.Key("apiVersion"), Changed, "%s is read as %s, the only version that today's operator serves", quote(written.APIVersion), apiVersion)
	}
	r.noteFields(reflect.ValueOf(written.Spec), specAt)

	job := &Job{Kind: t.name, APIVersion: written.APIVersion}
	in.Job, in.metadata = job, appliable(written.Metadata)
	r.readMetadata(job, &written.Metadata, at.Key("metadata"), opts)
	r.readPolicies(job, policies, specAt)
	places := r.readRoles(job, roles, rolesAt)
	written.Spec.apply(job)
	written.Spec.check(r, job, specAt, places)
	r.checkEnding(job, rolesAt, places)
	if len(r.problems) == 0 { // Only then is the job's size known to be within the limit.
		r.checkGangSize(job, places)
		r.checkCluster(job, specAt, places)
	}
	job.normalise()
	return places
}

func (r *reader) readMetadata(job *Job, meta *metav1.ObjectMeta, at *place, opts Options) {
	job.Name, job.Namespace = meta.Name, cmp.Or(meta.Namespace, metav1.NamespaceDefault)
	job.Labels, job.Annotations = meta.Labels, meta.Annotations
	r.checkLabels(meta, at)
	r.checkName(at.Key("namespace"), job.Namespace, dnsLabel)

	nameAt := at.Key("name")
	if meta.Name == "" && (meta.GenerateName != "" || at.Key("generateName").Broken()) {
		nameAt = at.Key("generateName")
		room := max(validation.DNS1035LabelMaxLength-len(opts.NameSuffix), 0)
		job.Name = strings.TrimRight(meta.GenerateName[:min(len(meta.GenerateName), room)]+opts.NameSuffix, "-")
		r.inform(nameAt, Changed, "the job is named %s", quote(job.Name))
	}
	r.checkName(nameAt, job.Name, jobName)
}

func (r *reader) readPolicies(job *Job, p *policies, spec *place) {
	policy, at := p.RunPolicy, spec.Key("runPolicy")
	backoffAt := lift(r, spec, "backoffLimit", &policy.BackoffLimit, p.BackoffLimit)
	notNegative(r, backoffAt, policy.BackoffLimit)
	ttlAt := lift(r, spec, "ttlSecondsAfterFinished", &policy.TTLSecondsAfterFinished, p.TTLSecondsAfterFinished)
	notNegative(r, ttlAt, policy.TTLSecondsAfterFinished)
	cleanAt := lift(r, spec, "cleanPodPolicy", &policy.CleanPodPolicy, p.CleanPodPolicy)
	oneOf(r, cleanAt, policy.CleanPodPolicy, cleanNone, "Running", "All")
	deadlineAt := lift(r, spec, "activeDeadlineSeconds", &policy.ActiveDeadlineSeconds, p.ActiveDeadlineSeconds)
	r.checkSeconds(deadlineAt, policy.ActiveDeadlineSeconds)
	oneOf(r, at.Key("managedBy"), policy.ManagedBy, managedByOperator, "kueue.x-k8s.io/multikueue")
	if s := policy.SchedulingPolicy; s != nil {
		notNegative(r, at.Key("schedulingPolicy", "minAvailable"), s.MinAvailable)
		r.checkAmounts(s.MinResources, at.Key("schedulingPolicy", "minResources"))
	}
	job.BackoffLimit, job.ActiveDeadlineSeconds, job.Cluster = policy.BackoffLimit, policy.ActiveDeadlineSeconds, policy.ClusterPolicy
}

// checkSeconds keeps a number of seconds within what a time.Duration can hold.
func (r *reader) checkSeconds(at *place, seconds *int64) {
	notNegative(r, at, seconds)
	if seconds != nil && *seconds > math.MaxUint32 {
		r.refuse(at, "%d is over the limit of %d seconds; lower it or leave it out", *seconds, int64(math.MaxUint32))
	}
}

// lift moves a field from where older operators had it into the run policy,
// and returns the place of the value that counts.
func lift[T comparable](r *reader, spec *place, key string, current *T, old T) *place {
	var unset T
	oldAt, currentAt := spec.Key(key), spec.Key("runPolicy", key)
	switch {
	case old == unset:
		return currentAt
	case *current != unset:
		r.warn(oldAt, Ignored, "%s is set too, and wins; remove this one", currentAt.Path())
		return currentAt
	}
	*current = old
	r.warn(oldAt, Changed, "is read as %s; move it there, since today's operator has no such field here", currentAt.Path())
	return oldAt
}

func (r *reader) readRoles(job *Job, roles replicaSpecs, at *place) rolePlaces {
	t := job.kind().traits()
	if len(roles) == 0 {
		r.require(at, "give the job %s", t.deciders)
	}
	places, total := rolePlaces{}, 0
	for _, key := range at.Keys() {
		written, ok := roles[key]
		roleAt := at.Key(key)
		if !ok {
			r.warn(roleAt, Ignored, "is empty, so there is no such role; remove it, or check the indentation below it")
			continue
		}
		role := r.readRole(job, key, &written, roleAt)
		if first, taken := places[role.Name]; taken {
			r.refuse(roleAt, "is the same role as %s on line %d, since letter case doesn't count; keep one", first.Path(), first.Line)
			continue
		}
		places[role.Name] = roleAt
		job.Roles = append(job.Roles, role)
		if total <= maxReplicas && total+role.Replicas > maxReplicas {
			r.refuse(roleAt.Key("replicas"), "takes the job over the limit of %d replicas; lower it", maxReplicas)
		}
		total += role.Replicas
		if pod := job.PodName(Replica{role.Name, max(role.Replicas-1, 0)}); len(pod) > validation.DNS1035LabelMaxLength {
			r.warn(roleAt, Changed, "the pod name %s is over 63 characters, so a cluster could give it no Service; shorten the job's name", quote(pod))
		}
	}
	slices.SortFunc(job.Roles, func(a, b Role) int { return cmp.Compare(a.Name, b.Name) })
	return places
}

// readRoleType gives the spelling that a role is printed in.
func (r *reader) readRoleType(job *Job, key string, at *place) string {
	t := job.kind().traits()
	roleType, known := t.roleType(key)
	if known {
		if t.exactRoles && roleType != key {
			r.warn(at, Changed, "is read as %s, but a cluster refuses any other spelling in a %s; write %s", roleType, t.name, roleType)
		}
		return roleType
	}
	fix := suggest(document.Closest(key, t.roleTypes), "the roles are "+either(t.roleTypes))
	if t.exactRoles && job.APIVersion == apiVersion {
		r.reject(at, "a %s has no such role; %s", t.name, fix)
		return key
	}
	r.checkName(at, strings.ToLower(key), roleName)
	r.warn(at, Unknown, "a %s has no such role: its replicas run, but their exits decide nothing; %s", t.name, fix)
	return key
}

func (r *reader) readRole(job *Job, key string, written *replicaSpec, at *place) Role {
	t := job.kind().traits()
	role := Role{
		Name: strings.ToLower(key), Type: r.readRoleType(job, key, at),
		Replicas: 1, Restart: cmp.Or(written.RestartPolicy, t.restart), Template: written.Template,
	}
	if notNegative(r, at.Key("replicas"), written.Replicas); written.Replicas != nil {
		// Any count past the limit is as bad as another, and these can be added up safely.
		role.Replicas = int(min(max(*written.Replicas, 0), maxReplicas+1))
	}

	restartPolicies := []RestartPolicy{RestartNever, RestartOnFailure, RestartAlways, RestartExitCode}
	oneOf(r, at.Key("restartPolicy"), role.Restart, restartPolicies...)
	podPolicy, podPolicyAt := RestartPolicy(role.Template.Spec.RestartPolicy), at.Key("template", "spec", "restartPolicy")
	oneOf(r, podPolicyAt, podPolicy, restartPolicies...)
	if podPolicy == role.Restart {
		r.inform(podPolicyAt, Changed, "is replaced by the role's restartPolicy, which is the same")
	} else if podPolicy != "" {
		r.warn(podPolicyAt, Changed, "is replaced by the role's restartPolicy, %s, as on a cluster; move it up beside replicas", role.Restart)
	}

	r.checkLabels(&role.Template.ObjectMeta, at.Key("template", "metadata"))
	r.checkPod(t, &role.Template.Spec, at.Key("template", "spec"))
	return role
}

// checkEnding refuses a job that can never finish, and warns of one that a cluster may never see finish.
func (r *reader) checkEnding(job *Job, rolesAt *place, places rolePlaces) {
	t := job.kind().traits()
	name, _ := job.Success()
	role, at := job.Role(name), places[name]
	switch {
	case len(job.Roles) == 0, role == nil && t.exactRoles && rolesAt.Damaged():
	case role == nil:
		fix := "add " + t.deciders
		for _, other := range job.Roles {
			if closest := document.Closest(other.Type, t.roleTypes); closest != "" && closest != other.Type {
				fix += ", or check whether " + quote(other.Type) + " should be " + quote(closest)
			}
		}
		r.refuse(rolesAt, "has no role whose success would end the job; %s", fix)
	case role.Replicas == 0:
		r.refuse(at.Key("replicas"), "is 0, but this role's success is what ends the job; use 1 or more, or remove the role")
	case role.Restart == RestartAlways:
		r.warn(at.Key("restartPolicy"), Changed, "Always restarts this role after a success too, so the job can never succeed; use OnFailure")
	}
}
