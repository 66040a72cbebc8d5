package stationlist

// Attribute returns a station's value in a column, or "" if either is unknown. Filters read the list through it.
func (l *List) Attribute(id, column string) string {
	if value, known := l.Find(id).Value(column); known {
		return value
	}
	return ""
}
