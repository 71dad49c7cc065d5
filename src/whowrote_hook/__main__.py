from whowrote_hook.noting import take_event

take_event()
