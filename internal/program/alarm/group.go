package alarm

// A Group is the alarms of one watcher, which finds them all anew at each look.
type Group struct {
	Set      *Set
	standing map[[2]string]string
}

// Show raises the alarms found, whose texts are given by kind and subject, and clears the group's others.
func (g *Group) Show(found map[[2]string]string) {
	for id := range g.standing {
		if found[id] == "" {
			g.Set.Clear(id[0], id[1])
		}
	}
	for id, text := range found {
		g.Set.Raise(id[0], id[1], text)
	}
	g.standing = found
}
