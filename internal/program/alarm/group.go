package alarm

// A Group is the alarms of one watcher, which finds them all anew at each look.
type Group struct {
	Set      *Set
	standing map[[2]string]bool
}

// Show is [Group.ShowAlarms] for texts by kind and subject.
func (g *Group) Show(found map[[2]string]string) {
	var alarms []Alarm
	for id, text := range found {
		alarms = append(alarms, Alarm{Kind: id[0], Subject: id[1], Text: text})
	}
	g.ShowAlarms(alarms)
}

// ShowAlarms raises the alarms found, and clears the group's others.
func (g *Group) ShowAlarms(found []Alarm) {
	standing := map[[2]string]bool{}
	for _, a := range found {
		g.Set.Put(a)
		standing[a.ID()] = true
	}
	for id := range g.standing {
		if !standing[id] {
			g.Set.Clear(id[0], id[1])
		}
	}
	g.standing = standing
}
