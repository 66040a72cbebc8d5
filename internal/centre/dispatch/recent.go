package dispatch

// generation is far more reports than the ledger lags behind dispatch.
const generation = 100_000

// recent is the identities of this session's last reports, which the ledger may not have indexed yet.
type recent struct{ young, old map[[16]byte]struct{} }

func newRecent() *recent {
	return &recent{young: map[[16]byte]struct{}{}, old: map[[16]byte]struct{}{}}
}

// add reports whether the identity is new.
func (r *recent) add(identity [16]byte) bool {
	_, young := r.young[identity]
	_, old := r.old[identity]
	if young || old {
		return false
	}
	if len(r.young) == generation {
		clear(r.old)
		r.young, r.old = r.old, r.young
	}
	r.young[identity] = struct{}{}
	return true
}
