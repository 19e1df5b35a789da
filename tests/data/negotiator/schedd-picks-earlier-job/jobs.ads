MyType = "Job"
ClusterId = 1
ProcId = 0
Owner = "ann"
User = "ann@pool.example"
JobStatus = 1
JobPrio = 0
RequestCpus = 1
Requirements = true
Urgent = false

MyType = "Job"
ClusterId = 2
ProcId = 0
Owner = "ann"
User = "ann@pool.example"
JobStatus = 1
JobPrio = 0
RequestCpus = 1
Requirements = true
Urgent = true

MyType = "Job"
ClusterId = 2
ProcId = 1
Owner = "ann"
User = "ann@pool.example"
JobStatus = 1
JobPrio = 0
RequestCpus = 1
Requirements = true
Urgent = true

MyType = "Job"
ClusterId = 2
ProcId = 2
Owner = "ann"
User = "ann@pool.example"
JobStatus = 1
JobPrio = 0
RequestCpus = 1
Requirements = true
Urgent = true

