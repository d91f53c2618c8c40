// Starts the package as a build would, and prints each agent with the sensors that ML-Agents would give it.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using MLAgentsTransfer;
using Unity.MLAgents;
using Unity.MLAgents.Policies;
using Unity.MLAgents.Sensors;
using Unity.MLAgents.Sensors.Reflection;
using UnityEngine;

static class Describe
{
    const BindingFlags k_Own = BindingFlags.Instance | BindingFlags.NonPublic | BindingFlags.Public | BindingFlags.DeclaredOnly;

    static void Main()
    {
        if (CommandLine.Has("-executeMethod")) MLAgentsTransfer.Editor.HeadlessBuild.Linux();
        typeof(TransferStartup).GetMethod("Start", k_Own).Invoke(new TransferStartup(), null);
        foreach (var agent in GameObject.All.OfType<Agent>().Where(item => item.gameObject.activeSelf))
        {
            var behavior = agent.gameObject.GetComponent<BehaviorParameters>();
            var decisions = agent.MaxStep / agent.gameObject.GetComponent<DecisionRequester>().DecisionPeriod;
            var actions = behavior.BrainParameters.ActionSpec.NumContinuousActions;
            Console.WriteLine($"{behavior.BehaviorName} {actions} {decisions} {string.Join(" ", Sensors(agent, behavior).OrderBy(text => text))}");
        }
    }

    static IEnumerable<string> Sensors(Agent agent, BehaviorParameters behavior)
    {
        var size = behavior.BrainParameters.VectorObservationSize;
        var vector = size > 0 ? new VectorSensor() : null;
        agent.OnEpisodeBegin();
        agent.CollectObservations(vector);
        if (vector != null) yield return $"VectorSensor_size{size}={vector.Written}";
        if (agent.gameObject.GetComponent<CameraSensorComponent>() is { } camera)
        {
            yield return $"StackingSensor_size{camera.ObservationStacks}_CameraSensor={3 * camera.ObservationStacks}x{camera.Height}x{camera.Width}";
        }
        if (behavior.ObservableAttributeHandling == ObservableAttributeOptions.Ignore) yield break;
        foreach (var property in agent.GetType().GetProperties(k_Own))
        {
            if (property.GetCustomAttribute<ObservableAttribute>() is { } observed)
            {
                yield return $"StackingSensor_size{observed.Stacks}_{observed.Name}={observed.Stacks * (property.PropertyType == typeof(Vector3) ? 3 : 2)}";
            }
        }
    }
}
