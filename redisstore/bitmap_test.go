package redisstore

func (h *harness) EvictBitmaps(filter string) {
	h.do(append([]string{"DEL"}, h.keys.filter(filter)[1:]...)...)
}

func (h *harness) EvictMembers(filter string) { h.do("DEL", h.keys.filter(filter)[0]) }
