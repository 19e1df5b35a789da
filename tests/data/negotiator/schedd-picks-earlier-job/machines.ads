MyType = "Machine"
Name = "slot1@n1"
Machine = "n1"
State = "Claimed"
Activity = "Busy"
Cpus = 1
Memory = 1024
Disk = 1024
SlotID = 1
SlotOrder = 1
RemoteUser = "bob@pool.example"
RemoteOwner = "bob@pool.example"
Requirements = true
Rank = TARGET.Urgent =?= true
CurrentRank = 0.0

MyType = "Machine"
Name = "slot1@n2"
Machine = "n2"
State = "Claimed"
Activity = "Busy"
Cpus = 1
Memory = 1024
Disk = 1024
SlotID = 1
SlotOrder = 2
RemoteUser = "bob@pool.example"
RemoteOwner = "bob@pool.example"
Requirements = true
Rank = TARGET.Urgent =?= true
CurrentRank = 0.0

MyType = "Machine"
Name = "slot1@n3"
Machine = "n3"
State = "Claimed"
Activity = "Busy"
Cpus = 1
Memory = 1024
Disk = 1024
SlotID = 1
SlotOrder = 3
RemoteUser = "bob@pool.example"
RemoteOwner = "bob@pool.example"
Requirements = true
Rank = TARGET.Urgent =?= true
CurrentRank = 0.0

