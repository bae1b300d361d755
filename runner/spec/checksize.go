package spec

import "github.com/tfrun/tfrun/runner/internal/document"

// These keep a small file from asking for minutes of work, or all memory. They are far beyond any real job.
const (
	maxReplicas   = 2000
	maxContainers = 10_000
	// maxGangValues bounds the templates, with each counted once for each of its replicas.
	maxGangValues = 100_000_000
	// These bound likewise what each replica has a copy of.
	maxGangContainers = 200_000
	maxGangLabels     = 10_000_000
	// maxApartValues bounds their pod anti-affinity likewise, which the scheduler matches against every other replica.
	maxApartValues = 2_000_000
	// maxRangeAmounts bounds what each container is compared with.
	maxRangeAmounts = 10_000
	// maxRendezvousBytes bounds what every replica gets a copy of. Linux passes on no longer variable.
	maxRendezvousBytes = 128 << 10
)

// checkContainerCount comes before anything else reads a job, and reports whether that may go on.
func (r *reader) checkContainerCount(roles *place) bool {
	containers := 0
	for _, role := range roles.Children() {
		pod := role.Key("template", "spec")
		containers += max(pod.Key("initContainers").Len()+pod.Key("containers").Len(), 1)
	}
	if containers > maxContainers && roles.Is(document.Map) {
		r.refuse(roles, "the roles' templates together are over the limit of %d containers; use replicas for those that are alike", maxContainers)
		return false
	}
	return true
}

// checkGangSize is for a job whose number of replicas is within the limit.
func (r *reader) checkGangSize(job *Job, roles rolePlaces) {
	totals := map[string]int{}
	for _, role := range job.Roles {
		template := roles[role.Name].Key("template")
		over := func(at *place, each, limit int, what string) bool {
			if totals[what] += each * role.Replicas; totals[what] > limit {
				r.refuse(at, "with %d replicas, takes the job over the limit of %d %s in all pods; shorten it, or run fewer", role.Replicas, limit, what)
			}
			return totals[what] > limit
		}
		pod, terms := &role.Template.Spec, template.Key("spec", "affinity", "podAntiAffinity", requiredTerms)
		values, _ := template.Size()
		apart, _ := terms.Size()
		if over(template, values, maxGangValues, "values") ||
			over(template.Key("spec"), len(pod.InitContainers)+len(pod.Containers), maxGangContainers, "containers") ||
			over(template.Key("metadata", "labels"), len(role.Template.Labels), maxGangLabels, "labels") ||
			r.nodeList && over(terms, apart, maxApartValues, "values of anti-affinity") {
			return
		}
	}
}
