// Package examples holds one short consumer in Go, Python and Java, and the test that runs them.
package examples
