package spec

// Listens reports whether peers connect to a replica on its training port, so
// that they would wait for ever if it didn't listen. Outside TensorFlow, they
// all meet at one leader. A TensorFlow chief listens only under some strategies.
func (j *Job) Listens(role string, index int) bool {
	if _, tensorflow := j.kind().(tfJob); tensorflow {
		return role == "ps" || role == "worker"
	}
	leader, _ := j.Success()
	return role == leader && index == 0
}
