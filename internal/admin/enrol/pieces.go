package enrol

import (
	"slices"
	"strings"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/rabbit/management"
)

// A sender's keys are those of reports, heartbeats and pieces. The first release's accounts lack the last.
const (
	senderKeys      = `^[RHP]\.`
	firstSenderKeys = `^[RH]\.`
)

// AllowPieces lets each enrolled sender publish pieces.
func AllowPieces(api *management.Client) error {
	permissions, err := api.ListTopicPermissions()
	if err != nil {
		return api.Explain("list the topic permissions", err)
	}
	users, err := Office{API: api}.users()
	if err != nil {
		return err
	}
	enrolled := func(tag string) bool { return strings.HasPrefix(tag, tagPrefix) }
	for _, p := range permissions {
		rest, old := strings.CutPrefix(p.Write, firstSenderKeys)
		if !old || p.Vhost != api.VHost || !slices.ContainsFunc(users[p.User], enrolled) {
			continue
		}
		keys := rabbithole.TopicPermissions{Exchange: p.Exchange, Write: senderKeys + rest, Read: p.Read}
		if err := management.Done(api.UpdateTopicPermissionsIn(api.VHost, p.User, keys)); err != nil {
			return api.Explain("let "+p.User+" send large files", err)
		}
	}
	return nil
}
