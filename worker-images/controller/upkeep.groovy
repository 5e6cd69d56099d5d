// Jenkins runs this as it starts.
import com.amazon.jenkins.ec2fleet.EC2FleetCloud
import com.amazon.jenkins.ec2fleet.EC2FleetNode
import com.cloudbees.jenkins.plugins.sshcredentials.impl.BasicSSHUserPrivateKey
import com.cloudbees.plugins.credentials.CredentialsScope
import com.cloudbees.plugins.credentials.SystemCredentialsProvider
import java.util.concurrent.TimeUnit
import jenkins.model.Jenkins

// Not through Configuration-as-Code, which would delete the users' own credentials at each load.
def storeKey = {
    def id = new File('/run/jenkins/credentials-id').text
    def key = new File('/run/jenkins/ssh-key').text
    def provider = SystemCredentialsProvider.getInstance()
    def stored = provider.getCredentials().find { it.id == id }
    if (stored instanceof BasicSSHUserPrivateKey && stored.getPrivateKeys()*.trim() == [key.trim()]) {
        return
    }
    def source = new BasicSSHUserPrivateKey.DirectEntryPrivateKeySource(key)
    provider.getCredentials().removeAll([stored])
    provider.getCredentials().add(new BasicSSHUserPrivateKey(CredentialsScope.SYSTEM, id, 'fleet', source, '', 'Workers'))
    provider.save()
}

// A node that outlives its pool's cloud makes the plugin's update of every other cloud fail.
def forgetNodes = {
    Jenkins.get().getNodes()
        .findAll { it instanceof EC2FleetNode && it.getCloud() == null && it.getChannel() == null }
        .each { Jenkins.get().removeNode(it) }
}

// Jenkins starts no worker for a job that a planned launch covers. The plugin leaves a launch planned when its
// worker is lost while it boots, and for good when the configuration is reloaded before the worker appears.
def earlierSurplus = [:]
def settleLaunches = {
    def planned = Jenkins.get().getLabels()
        .collectMany { it.nodeProvisioner.getPendingLaunches() }
        .findAll { !it.future.isDone() && it.displayName ==~ /FleetNode-.+-\d+/ }
        .groupBy { it.displayName.replaceAll(/^FleetNode-|-\d+$/, '') }
    def surplus = [:]
    planned.each { name, launches ->
        def cloud = Jenkins.get().getCloud(name)
        def wanted = 0
        if (cloud instanceof EC2FleetCloud) {
            synchronized (cloud) {
                wanted = cloud.getStats() == null ? Integer.MAX_VALUE : cloud.getStats().getNumDesired() + cloud.getToAdd()
            }
        } else if (cloud != null) {
            return
        }
        def connected = Jenkins.get().getNodes()
            .count { it instanceof EC2FleetNode && it.getCloud()?.name == name && it.getChannel() != null }
        surplus[name] = launches.size() - Math.max(0, wanted - connected)
        // Twice in a row, since the plugin takes some seconds to see that a worker has connected.
        // Completed and not cancelled: the plugin then goes on connecting, if the launch's worker is still booting.
        launches.take(Math.max(0, Math.min(surplus[name], earlierSurplus[name] ?: 0))).each {
            it.future.complete(null)
            surplus[name]--
        }
    }
    earlierSurplus = surplus
}

for (chore in [storeKey, forgetNodes, settleLaunches]) {
    def repeated = chore
    Runnable task = {
        try {
            repeated.call()
        } catch (Exception error) {
            error.printStackTrace()
        }
    }
    jenkins.util.Timer.get().scheduleWithFixedDelay(task, 0L, 30L, TimeUnit.SECONDS)
}
