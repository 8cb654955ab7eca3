from threading import RLock as RLock
