package enrol

import (
	"errors"
	"slices"
	"strings"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/topology"
)

// A sender's keys are those of reports, heartbeats and pieces. The first release's accounts lack the last.
const (
	senderKeys      = `^[RHP]\.`
	firstSenderKeys = `^[RH]\.`
)

// AllowPieces lets each enrolled sender publish pieces, and each enrolled province fetch them.
func AllowPieces(api *management.Client) error {
	users, err := Office{API: api}.users()
	if err != nil {
		return err
	}
	return errors.Join(allowSending(api, users), allowFetching(api, users))
}

// allowFetching gives a province, beside each queue that it may read, that of its pieces.
func allowFetching(api *management.Client, users map[string]rabbithole.UserTags) error {
	for name, tags := range users {
		if !slices.Equal(tags, tagsOf(topology.RoleProvince)) {
			continue
		}
		p, err := api.GetPermissionsIn(api.VHost, name)
		queues, exact := strings.CutSuffix(p.Read, ")$")
		if management.IsNotFound(err) || err == nil && (!exact || strings.Contains(queues, topology.PiecesSuffix)) {
			continue
		}
		if err == nil {
			read := queues + ")(" + topology.PiecesSuffix + ")?$"
			err = management.Done(api.UpdatePermissionsIn(api.VHost, name,
				rabbithole.Permissions{Configure: p.Configure, Write: p.Write, Read: read}))
		}
		if err != nil {
			return api.Explain("let "+name+" fetch large files", err)
		}
	}
	return nil
}

func allowSending(api *management.Client, users map[string]rabbithole.UserTags) error {
	permissions, err := api.ListTopicPermissions()
	if err != nil {
		return api.Explain("list the topic permissions", err)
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
